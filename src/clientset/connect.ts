import { isIPv6 } from 'node:net';
import { delimiter, join } from 'node:path';
import { readTextFile } from '../util/text-file.ts';
import { getErrorMessage } from '../util/text.ts';
import { formatProxy, getProxyFromEnv, isLoopback, parseHttpUrl } from '../util/url.ts';
import { type ClientConfig, CredentialCache, type CredentialSettings, hasTerminal } from './credentials.ts';
import { HttpTransport } from './http-transport.ts';
import type { KubeconfigText } from './kubeconfig.ts';
import type { Transport } from './types.ts';

const SERVICE_ACCOUNT_DIRECTORY = '/var/run/secrets/kubernetes.io/serviceaccount';

interface ConnectSettings extends CredentialSettings {
  readonly kubeconfig?: string;
  readonly context?: string;
  /** Aborts a login on the terminal. */
  readonly signal?: AbortSignal;
  /** The user to impersonate, and that user's groups. As in kubectl, each replaces only the kubeconfig's own. */
  readonly as?: string;
  readonly asGroups?: readonly string[];
  /** Defaults to `SERVICE_ACCOUNT_DIRECTORY`. */
  readonly serviceAccountDirectory?: string;
}

export interface Connection {
  readonly transport: Transport;
  /** Safe to log. */
  readonly server: string;
  /** The context's, or the service account's. */
  readonly namespace: string | undefined;
}

async function readIfPresent(description: string, path: string): Promise<string | undefined> {
  try {
    return await readTextFile(path);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT' || code === 'ENOTDIR') return undefined;
    throw new Error(`cannot read ${description} ${path}: ${getErrorMessage(error)}`, { cause: error });
  }
}

async function readKubeconfigs(paths: readonly string[]): Promise<KubeconfigText[]> {
  const found: KubeconfigText[] = [];
  for (const path of paths) {
    const text = await readIfPresent('kubeconfig', path);
    if (text !== undefined) found.push({ path, text });
  }
  return found;
}

/** An explicitly requested kubeconfig must exist: a fallback could connect to another cluster. */
async function findKubeconfigs({ kubeconfig, env }: ConnectSettings): Promise<KubeconfigText[]> {
  const requestedPaths = kubeconfig ? [kubeconfig] : (env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  if (requestedPaths.length === 0)
    return readKubeconfigs(env.HOME ? [join(env.HOME, '.kube', 'config')] : []);
  const found = await readKubeconfigs(requestedPaths);
  if (found.length > 0) return found;
  throw new Error(
    `${kubeconfig ? '--kubeconfig' : 'KUBECONFIG'}: no such file: ${requestedPaths.join(', ')}`,
  );
}

async function loadServiceAccountConfig(settings: ConnectSettings): Promise<ClientConfig> {
  const { env, context, serviceAccountDirectory: directory = SERVICE_ACCOUNT_DIRECTORY } = settings;
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port) {
    throw new Error(
      'no Kubernetes configuration: pass --kubeconfig, set KUBECONFIG, create ~/.kube/config, or run in a pod with a service account',
    );
  }
  if (context) throw new Error(`context "${context}" was requested, but there is no kubeconfig`);
  const address = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return {
    server: parseHttpUrl('KUBERNETES_SERVICE_HOST with KUBERNETES_SERVICE_PORT', address, 'https'),
    namespace: (await readIfPresent('namespace file', join(directory, 'namespace')))?.trim() || undefined,
    credentialProvider: {
      readStatic: async (read) => ({
        ca: await read('certificate authority', join(directory, 'ca.crt')),
        authorization: `Bearer ${await read('token', join(directory, 'token'))}`,
      }),
    },
  };
}

async function loadConfig(settings: ConnectSettings): Promise<ClientConfig> {
  const files = await findKubeconfigs(settings);
  if (files.length === 0) return loadServiceAccountConfig(settings);
  // Imported lazily, so that a pod that uses its service account never loads client-node.
  const { buildConfigFromKubeconfigs } = await import('./kubeconfig.ts');
  return buildConfigFromKubeconfigs(files, settings);
}

/**
 * Uses the first of `kubeconfig`, KUBECONFIG, ~/.kube/config and the pod's service account. It validates the referenced
 * files and opens no connection to the API server.
 */
export async function connect(settings: ConnectSettings): Promise<Connection> {
  const { env, clock, log, as, asGroups } = settings;
  let config = await loadConfig(settings);
  const server = config.server.origin + config.server.pathname.replace(/\/+$/, '');
  const proxy = config.proxy ?? getProxyFromEnv(config.server, env);
  if (proxy) log.info('Connecting to Kubernetes through a proxy', { server, proxy: formatProxy(proxy) });

  const exposed = config.server.protocol === 'http:' && !(isLoopback(config.server) && !proxy);
  if (exposed && !config.anonymous) {
    log.warn('Sending no Kubernetes credentials: plain HTTP would expose them', { server });
    config = { ...config, credentialProvider: { readStatic: () => Promise.resolve({}) } };
  }

  const credentials = new CredentialCache(config.credentialProvider, settings);
  await credentials.check();
  if (hasTerminal(settings) && settings.signal) {
    // At the first request, the request's timeout would end the login.
    await Promise.resolve(credentials.get(settings.signal)).catch((error: unknown) => {
      credentials.close();
      throw error;
    });
  }
  const impersonation = {
    ...config.impersonation,
    ...(as && { 'impersonate-user': [as] }),
    ...(asGroups && { 'impersonate-group': asGroups }),
  };
  const transport = new HttpTransport({ ...config, proxy, impersonation }, credentials, clock);
  return { transport, server, namespace: config.namespace };
}
