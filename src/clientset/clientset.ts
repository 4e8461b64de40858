/**
 * Typed clients over any `Transport`. Objects pass through as raw JSON, so a read followed by a write keeps
 * fields that we do not know. All time goes through the clock.
 */
import type { Clock } from '../util/clock.ts';
import { asString, isRecord, type JsonObject } from '../util/json.ts';
import { hasStatusCode } from './api-error.ts';
import { type RestCall, RestClient, toRequestError } from './rest.ts';
import { RequestThrottle } from './throttle.ts';
import type {
  CallOptions,
  Clientset,
  KubeObject,
  ListSelection,
  ObjectName,
  PatchOptions,
  Resource,
  ResourceClient,
  Transport,
} from './types.ts';
import { decodeEvents } from './watch.ts';

/** The server decodes a path before it routes, so these would reach another object or a whole collection. */
function encodeObjectName(description: string, text: string): string {
  if (/^\.{0,2}$|[/%]/.test(text)) {
    throw new Error(
      `${JSON.stringify(text)} is not a valid ${description}: it is empty, . or .., or has a / or %`,
    );
  }
  return encodeURIComponent(text);
}

function buildGroupPath({ apiVersion }: Resource): string {
  return `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion}`;
}

function buildCollectionPath(resource: Resource, namespace: string | undefined): string {
  const scope = namespace ? `/namespaces/${encodeObjectName('namespace', namespace)}` : '';
  return `${buildGroupPath(resource)}${scope}/${resource.plural}`;
}

export function buildObjectPath(resource: Resource, namespace: string | undefined, name: string): string {
  return `${buildCollectionPath(resource, namespace)}/${encodeObjectName(`${resource.kind} name`, name)}`;
}

/** Leaves out parameters that are absent or empty. */
function withQuery(path: string, query: Record<string, string | number | undefined>): string {
  const pairs = Object.entries(query).flatMap(([key, value]) =>
    value === undefined || value === '' ? [] : `${key}=${encodeURIComponent(value)}`,
  );
  return pairs.length > 0 ? `${path}?${pairs.join('&')}` : path;
}

const FIELD_MANAGER = 'manager-controller';

const JSON_TYPE = 'application/json';
const ACCEPT_JSON = { accept: JSON_TYPE };

const VERBS = {
  get: { method: 'GET' },
  create: { method: 'POST', type: JSON_TYPE },
  update: { method: 'PUT', type: JSON_TYPE },
  patch: { method: 'PATCH', type: 'application/merge-patch+json' },
  apply: { method: 'PATCH', type: 'application/apply-patch+yaml' },
  delete: { method: 'DELETE', type: JSON_TYPE },
} as const;

interface ClientsetSettings {
  /** Negative for no rate limit. */
  readonly qps: number;
  readonly burst: number;
  readonly clock: Clock;
  /** For one attempt at anything but a watch, if not the default. */
  readonly requestTimeout?: number;
}

function buildObjectCall(
  resource: Resource,
  verb: keyof typeof VERBS,
  { namespace, name }: ObjectName,
  body?: object,
  subresource?: string,
): RestCall {
  const spec = VERBS[verb];
  const suffix = subresource ? `/${subresource}` : '';
  const path =
    verb === 'create'
      ? buildCollectionPath(resource, namespace)
      : buildObjectPath(resource, namespace, name) + suffix;
  return {
    operation: `${verb} ${resource.plural}${suffix} ${namespace ? `${namespace}/` : ''}${name}`,
    method: spec.method,
    path: verb === 'apply' ? withQuery(path, { fieldManager: FIELD_MANAGER, force: 'true' }) : path,
    headers: 'type' in spec ? { ...ACCEPT_JSON, 'content-type': spec.type } : ACCEPT_JSON,
    body: body && JSON.stringify(body),
  };
}

function buildCollectionCall(
  resource: Resource,
  verb: 'list' | 'watch',
  { namespace, labelSelector, fieldSelector, metadataOnly }: ListSelection,
  query: Record<string, string | number | undefined>,
): RestCall {
  const partial = verb === 'list' ? 'PartialObjectMetadataList' : 'PartialObjectMetadata';
  return {
    operation: `${verb} ${resource.plural}${namespace ? ` in ${namespace}` : ''}`,
    method: 'GET',
    path: withQuery(buildCollectionPath(resource, namespace), { labelSelector, fieldSelector, ...query }),
    headers: metadataOnly ? { accept: `${JSON_TYPE};as=${partial};g=meta.k8s.io;v=v1` } : ACCEPT_JSON,
  };
}

function createResourceClient<T extends KubeObject>(
  resource: Resource<T>,
  rest: RestClient,
  clock: Clock,
): ResourceClient<T> {
  const typeMeta = { apiVersion: resource.apiVersion, kind: resource.kind };

  /** Items of built-in lists have no kind, and metadata-only ones have the wrong one. */
  const toTypedObject = (operation: string, object: unknown): T => {
    if (!isRecord(object) || !isRecord(object.metadata)) {
      throw new Error(`${operation}: the response is not a Kubernetes object`);
    }
    return Object.assign(object, typeMeta) as unknown as T;
  };

  const send = async (
    verb: keyof typeof VERBS,
    name: ObjectName,
    options: PatchOptions,
    body?: object,
  ): Promise<T> => {
    const call = buildObjectCall(resource, verb, name, body, options.subresource);
    return toTypedObject(call.operation, await rest.requestJson(call, options));
  };

  return {
    resource,
    get: (name, options) => send('get', name, options),
    create: (object, options) => send('create', object.metadata, options, { ...typeMeta, ...object }),
    update: (object, options) => send('update', object.metadata, options, { ...typeMeta, ...object }),
    apply: (object, options) => send('apply', object.metadata, options, { ...typeMeta, ...object }),
    mergePatch: (name, patch, options) => send('patch', name, options, patch),

    async delete(name, options) {
      // Without a policy, a Job would leave its Pods behind.
      const body = { preconditions: options.preconditions, propagationPolicy: 'Background' };
      await rest.requestJson(buildObjectCall(resource, 'delete', name, body), options);
    },

    async list(query, options) {
      const call = buildCollectionCall(resource, 'list', query, {
        limit: query.limit,
        continue: query.continue,
      });
      const { items, metadata } = await rest.requestJson(call, options);
      const { resourceVersion, continue: next }: JsonObject = isRecord(metadata) ? metadata : {};
      // Treating other JSON as an empty list would look like the deletion of every object. Go sometimes serializes an
      // empty list as null.
      if ((items !== null && !Array.isArray(items)) || typeof resourceVersion !== 'string') {
        throw new Error(`${call.operation}: the response is not a Kubernetes list`);
      }
      return {
        items: (items ?? []).map((item) => toTypedObject(call.operation, item)),
        resourceVersion,
        continue: asString(next),
      };
    },

    async *watch(query, options) {
      const call = buildCollectionCall(resource, 'watch', query, {
        watch: 'true',
        allowWatchBookmarks: 'true',
        resourceVersion: query.resourceVersion,
        timeoutSeconds: query.timeoutSeconds,
      });
      const body = await rest.openStream(call, options);
      try {
        for await (const { type, object } of decodeEvents(call.operation, body, clock)) {
          options.signal.throwIfAborted();
          yield { type, object: toTypedObject(call.operation, object) };
        }
        options.signal.throwIfAborted();
      } catch (error) {
        throw toRequestError(call.operation, error, options.signal);
      }
    },
  };
}

async function isResourceServed(
  rest: RestClient,
  resource: Resource,
  options: CallOptions,
): Promise<boolean> {
  const operation = `discover ${resource.apiVersion}`;
  try {
    const call: RestCall = { operation, method: 'GET', path: buildGroupPath(resource), headers: ACCEPT_JSON };
    const { resources } = await rest.requestJson(call, options);
    if (resources === null) return false;
    if (!Array.isArray(resources)) throw new Error(`${operation}: the response is not a list of resources`);
    return resources.some((entry) => isRecord(entry) && entry.name === resource.plural);
  } catch (error) {
    if (hasStatusCode(error, 404)) return false;
    throw error;
  }
}

/** All clients of one clientset share its rate limit and its limit on writes in flight. */
export function createClientset(
  transport: Transport,
  { qps, burst, clock, requestTimeout }: ClientsetSettings,
): Clientset {
  const rest = new RestClient(transport, new RequestThrottle(clock, qps, burst), clock, requestTimeout);
  return {
    resource: (resource) => createResourceClient(resource, rest, clock),
    isServed: (resource, options) => isResourceServed(rest, resource, options),
  };
}
