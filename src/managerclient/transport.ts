/** The interface of a transport to Manager, and the transport through the API server's service proxy. */
import * as z from 'zod/mini';
import { parseJson } from '../util/json.ts';
import { readResponseText } from '../util/text-file.ts';
import { getErrorMessage } from '../util/text.ts';
import { getUrlHost, getUrlPort } from '../util/url.ts';
import { omitStringArrays } from './omit-string-arrays.ts';

export interface ManagerRequest {
  readonly method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  /** Below `/api/v1`, encoded, with its query. */
  readonly path: string;
  readonly body?: string;
  /** The caller needs no array of strings in the response, so these must not count towards `MAX_RESPONSE_BYTES`. */
  readonly omitsStringArrays?: boolean;
}

export interface ManagerResponse {
  readonly status: number;
  readonly location?: string;
  /** The `Date` header. */
  readonly date?: string;
  readonly body: string;
}

/**
 * Carries requests to one Manager. It rejects only when there is no complete response, with an error that holds
 * nothing of the request and has the system's `code` if there is one, and `unsent` if no connection was made.
 */
export interface ManagerTransport {
  send(request: ManagerRequest, signal: AbortSignal): Promise<ManagerResponse>;
  close(): void;
}

const NO_CONNECTION = new Set(['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN']);

/** Whether a transport error proves that the request never reached Manager. */
export function wasUnsent(error: unknown): boolean {
  const { code = '', unsent } = error as { code?: string; unsent?: boolean };
  return unsent === true || NO_CONNECTION.has(code);
}

/** The list of 10,000 clusters takes about 8 MiB. */
export const MAX_RESPONSE_BYTES = 64 * 1024 * 1024;

/** What this needs of the Kubernetes client's transport. */
export interface ApiServer {
  send(
    request: ManagerRequest & { readonly headers: Readonly<Record<string, string>> },
    signal: AbortSignal,
  ): Promise<{
    readonly status: number;
    readonly headers: Readonly<Record<string, string | string[] | undefined>>;
    readonly body: AsyncIterable<Uint8Array>;
  }>;
}

interface ProxiedService {
  readonly namespace: string;
  readonly name: string;
  /** Manager's base path on the API server. */
  readonly path: string;
}

const SERVICE_HOST = /^([a-z][a-z\d-]*)(?:\.([a-z\d-]+)(?:\.svc(?:\.[a-z\d.-]*)?)?)?$/;

/** The Service that `url` would mean to a pod in `podNamespace`, if its host has that form. */
export function parseServiceUrl(url: URL, podNamespace: string): ProxiedService | undefined {
  const [, name, namespace = podNamespace] = SERVICE_HOST.exec(getUrlHost(url)) ?? [];
  if (!name || name === 'localhost') return undefined;
  const target = `${url.protocol}${name}:${getUrlPort(url)}`;
  const base = url.pathname.replace(/\/+$/, '');
  return { namespace, name, path: `/api/v1/namespaces/${namespace}/services/${target}/proxy${base}` };
}

const kubernetesStatus = z.object({ kind: z.literal('Status'), message: z.string() });

/** Manager's responses, errors included, pass through as they are. The caller closes `apiServer`. */
export function createServiceProxy(apiServer: ApiServer, service: ProxiedService): ManagerTransport {
  const createError = (cause: string, properties: { code?: string; unsent?: boolean }): Error =>
    Object.assign(new Error(`service proxy to ${service.namespace}/${service.name}: ${cause}`), properties);

  return {
    async send({ method, path, body, omitsStringArrays }, signal) {
      // Node gives a GET no length of its own, and the API server would then pass on a dry run without its body.
      const content = body && {
        'content-type': 'application/json',
        'content-length': `${Buffer.byteLength(body)}`,
      };
      const headers = { accept: 'application/json', ...content };
      const response = await apiServer
        .send({ method, path: service.path + path, headers, body }, signal)
        .then(async (response) => ({
          ...response,
          body: await readResponseText(
            omitsStringArrays ? omitStringArrays(response.body) : response.body,
            MAX_RESPONSE_BYTES,
          ),
        }))
        .catch((error: unknown) => {
          throw createError(getErrorMessage(error), { code: (error as NodeJS.ErrnoException).code });
        });
      const { status } = response;
      const apiStatus = status >= 400 ? kubernetesStatus.safeParse(parseJson(response.body)).data : undefined;
      if (apiStatus) {
        // After a 5xx, the API server may have passed the request on.
        const advice = 'check --controller-namespace, or forward a port and give --manager-url';
        throw createError(`${apiStatus.message}; ${advice}`, { unsent: status < 500 });
      }
      // The API server puts its own prefix before a Location, which leaves the new ID at its end.
      const getHeader = (name: string): string | undefined => [response.headers[name]].flat()[0];
      return { status, location: getHeader('location'), date: getHeader('date'), body: response.body };
    },
    close: () => undefined,
  };
}
