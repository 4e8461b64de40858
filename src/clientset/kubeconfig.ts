/** Turns kubeconfig files into a `ClientConfig`. */
import { dirname, resolve } from 'node:path';
import { type Cluster, KubeConfig, type User } from '@kubernetes/client-node';
import { getErrorMessage } from '../util/text.ts';
import { parseHttpUrl, parseProxyUrl } from '../util/url.ts';
import type { ClientConfig, CredentialProvider, CredentialSettings, ReadCredential } from './credentials.ts';
import { createPluginIssuer } from './exec-plugin.ts';
import { hasPem, parseKubeconfig, type RawCluster, type RawUser, readPem } from './kubeconfig-file.ts';
import { createOidcIssuer } from './oidc.ts';

export interface KubeconfigText {
  readonly path: string;
  readonly text: string;
}

/** A named cluster or user. Relative paths in `fields` resolve against the directory of `path`. */
interface Entry<T> {
  readonly name: string;
  readonly path: string;
  readonly fields: T;
}

type KubeconfigSettings = CredentialSettings & { readonly context?: string };

function withErrorPrefix<T>(prefix: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new Error(`${prefix}: ${getErrorMessage(error)}`, { cause: error });
  }
}

function buildImpersonationHeaders(raw: RawUser): ClientConfig['impersonation'] {
  const headers: Record<string, string[]> = {};
  if (raw['as-uid']) headers['impersonate-uid'] = [raw['as-uid']];
  if (raw['as-groups']?.length) headers['impersonate-group'] = raw['as-groups'];
  for (const [key, values] of Object.entries(raw['as-user-extra'] ?? {})) {
    const name = encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');
    headers[`impersonate-extra-${name}`] = values;
  }
  if (raw.as) return { ...headers, 'impersonate-user': [raw.as] };
  if (Object.keys(headers).length > 0) throw new Error('as-uid, as-groups and as-user-extra need "as" too');
  return undefined;
}

function buildUserConfig(
  cluster: Entry<RawCluster>,
  user: Entry<RawUser>,
  settings: CredentialSettings,
): Pick<ClientConfig, 'credentialProvider' | 'anonymous' | 'impersonation'> {
  const { 'auth-provider': provider, exec, tokenFile, token, username, password } = user.fields;
  if (provider && provider.name !== 'oidc')
    throw new Error('the only auth-provider that is supported is oidc; use an exec plugin');
  const hasCert = hasPem(user.fields, 'client-certificate');
  if (hasCert && !hasPem(user.fields, 'client-key')) throw new Error('client-certificate needs a client-key');
  const hasHeader = Boolean(tokenFile || token || username);
  const directory = dirname(resolve(user.path));
  const basicAuthorization = username
    ? `Basic ${Buffer.from(`${username}:${password ?? ''}`).toString('base64')}`
    : undefined;

  /** As in client-go, `tokenFile` takes precedence over `token` once it can be read. */
  async function readBearerToken(read: ReadCredential): Promise<string | undefined> {
    try {
      if (tokenFile) return await read('token', resolve(directory, tokenFile));
    } catch (error) {
      if (!token) throw error;
    }
    return token?.trim();
  }

  const readStatic: CredentialProvider['readStatic'] = async (read) => {
    const ca = await readPem(cluster, 'certificate-authority', read);
    const cert = await readPem(user, 'client-certificate', read);
    const key = hasCert ? await readPem(user, 'client-key', read) : undefined;
    const bearerToken = await readBearerToken(read);
    return { ca, cert, key, authorization: bearerToken ? `Bearer ${bearerToken}` : basicAuthorization };
  };

  // As in client-go, a static credential takes precedence over the OIDC issuer and the exec plugin.
  let issue: CredentialProvider['issue'];
  if (provider && !hasHeader) issue = createOidcIssuer(user, provider.config ?? {}, settings);
  else if (exec && !hasHeader && !hasCert)
    issue = createPluginIssuer(exec, cluster.fields, directory, settings);
  return {
    credentialProvider: { readStatic, issue },
    anonymous: !hasHeader && !hasCert && !issue,
    impersonation: buildImpersonationHeaders(user.fields),
  };
}

function buildClusterConfig(fields: RawCluster): Omit<ClientConfig, 'credentialProvider'> {
  const insecure = fields['insecure-skip-tls-verify'] === true;
  if (insecure && hasPem(fields, 'certificate-authority'))
    throw new Error('certificate-authority and insecure-skip-tls-verify are mutually exclusive');
  return {
    server: parseHttpUrl('server', fields.server ?? '', 'https'),
    insecure,
    serverName: fields['tls-server-name'] || undefined,
    proxy: fields['proxy-url'] ? parseProxyUrl('proxy-url', fields['proxy-url']) : undefined,
  };
}

/**
 * As in kubectl, the first file to define a name takes precedence, and an incomplete entry is ignored. The entries keep
 * their parsed fields, because `loadFromString` would drop `tokenFile`, extensions and most of impersonation.
 */
function mergeKubeconfigs(files: readonly KubeconfigText[]): KubeConfig {
  const parsedFiles = files.map(({ path, text }) => ({
    path,
    ...withErrorPrefix(`kubeconfig ${path}`, () => parseKubeconfig(text).data),
  }));
  const merged = new KubeConfig();
  merged.loadFromOptions({
    currentContext: parsedFiles.map((file) => file['current-context']).find(Boolean),
    contexts: parsedFiles.flatMap(({ contexts }) =>
      (contexts ?? []).flatMap(({ name, context }) => (context?.cluster ? { name, ...context } : [])),
    ),
    clusters: parsedFiles.flatMap(({ path, clusters }) =>
      (clusters ?? []).flatMap(({ name, cluster }) =>
        cluster?.server ? { name, path, fields: cluster } : [],
      ),
    ),
    users: parsedFiles.flatMap(({ path, users }) =>
      (users ?? []).map(({ name, user }) => ({ name, path, fields: user ?? {} })),
    ),
  });
  return merged;
}

function selectContext(config: KubeConfig, settings: KubeconfigSettings): ClientConfig {
  const name = settings.context || config.getCurrentContext();
  if (!name) throw new Error('current-context is not set; set it, or pass --context');
  const context = config.getContextObject(name);
  if (!context) throw new Error(`context "${name}" is not defined, or has no cluster`);
  const cluster = config.getCluster(context.cluster) as (Cluster & Entry<RawCluster>) | null;
  if (!cluster)
    throw new Error(`cluster "${context.cluster}" of context "${name}" is not defined, or has no server`);
  const anonymousUser = { name: '', path: cluster.path, fields: {} };
  // For an undefined user, kubectl prompts for a password, unless the server is plain HTTP, as `kubectl proxy` is.
  const mayBeAnonymous = !context.user || /^http:/i.test(cluster.fields.server ?? '');
  const user =
    (config.getUser(context.user) as (User & Entry<RawUser>) | null) ??
    (mayBeAnonymous ? anonymousUser : undefined);
  if (!user) throw new Error(`user "${context.user}" of context "${name}" is not defined`);
  return {
    namespace: context.namespace || undefined,
    ...withErrorPrefix(`cluster "${cluster.name}"`, () => buildClusterConfig(cluster.fields)),
    ...withErrorPrefix(`user "${user.name}"`, () => buildUserConfig(cluster, user, settings)),
  };
}

export function buildConfigFromKubeconfigs(
  files: readonly KubeconfigText[],
  settings: KubeconfigSettings,
): ClientConfig {
  const config = mergeKubeconfigs(files);
  return withErrorPrefix(`kubeconfig ${files.map(({ path }) => path).join(', ')}`, () =>
    selectContext(config, settings),
  );
}
