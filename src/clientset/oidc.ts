/**
 * The `oidc` auth-provider. client-node checks the ID token's expiry. Its renewal always throws, supports neither a
 * client secret nor the issuer's CA, and never saves the new tokens, so renewal is implemented here.
 */
import { access, constants, open, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { KubeConfig } from '@kubernetes/client-node';
import { type Document, isScalar, visit } from 'yaml';
import type { JsonObject } from '../util/json.ts';
import { readTextFile } from '../util/text-file.ts';
import { escapeControlCharacters, getErrorMessage } from '../util/text.ts';
import { getProxyFromEnv, isLoopback, parseHttpUrl } from '../util/url.ts';
import { readJsonBody } from './api-error.ts';
import {
  CredentialCache,
  type CredentialProvider,
  type CredentialSettings,
  REREAD_PERIOD,
} from './credentials.ts';
import { HttpTransport } from './http-transport.ts';
import { type OidcConfig, parseKubeconfig, readPem } from './kubeconfig-file.ts';
import type { TransportRequest } from './types.ts';

interface UserEntry {
  /** The kubeconfig that defines the user. */
  readonly path: string;
  readonly name: string;
}

async function readOidcConfig({ path, name }: UserEntry): Promise<OidcConfig | null | undefined> {
  const { users } = parseKubeconfig(await readTextFile(path)).data;
  return users?.find((entry) => entry.name === name)?.user?.['auth-provider']?.config;
}

/** The last of a repeated key is read, but `setIn` would write the first. */
function removeShadowedKeys(document: Document): void {
  visit(document, {
    Map(_, map) {
      const pairsByKey = new Map(map.items.map((pair) => [isScalar(pair.key) ? pair.key.value : pair, pair]));
      const lastPairs = new Set(pairsByKey.values());
      map.items = map.items.filter((pair) => lastPairs.has(pair));
    },
  });
}

/**
 * Writes the new text to kubectl's lock file, which blocks concurrent writes by kubectl, then renames it over the
 * kubeconfig. If the lock file cannot get the kubeconfig's owner and group, the kubeconfig is overwritten instead.
 */
async function saveOidcTokens({ path, name }: UserEntry, tokens: OidcConfig): Promise<void> {
  const file = await realpath(path);
  await access(file, constants.W_OK);
  const { mode, uid, gid } = await stat(file);
  const lock = await open(`${file}.lock`, 'wx', 0o600);
  try {
    const { documents, data } = parseKubeconfig(await readTextFile(file));
    const index = data.users?.findIndex((entry) => entry.name === name) ?? -1;
    if (index < 0) throw new Error(`user "${name}" is no longer defined`);
    const [document] = documents;
    removeShadowedKeys(document);
    for (const [key, value] of Object.entries(tokens))
      document.setIn(['users', index, 'user', 'auth-provider', 'config', key], value);
    const text = documents.map((item) => item.toString({ lineWidth: 0 })).join('');
    await lock.writeFile(text);
    await lock.sync();
    // Only root may give a file to another user, or to a group that the user is not in.
    if (
      await lock.chown(uid, gid).then(
        () => true,
        () => false,
      )
    ) {
      await lock.chmod(mode);
      await rename(`${file}.lock`, file);
    } else {
      await writeFile(file, text, { flush: true });
      await rm(`${file}.lock`);
    }
  } catch (error) {
    await rm(`${file}.lock`);
    throw error;
  } finally {
    await lock.close();
  }
}

/** The error codes of RFC 6749. The issuer's error description is not shown, since it may contain a token. */
const OAUTH_ERROR_CODES = [
  'invalid_request',
  'invalid_client',
  'invalid_grant',
  'unauthorized_client',
  'invalid_scope',
];

type IssuerRequester = (url: string, request: Omit<TransportRequest, 'path'>) => Promise<JsonObject>;

/** Undefined if the token is missing or has expired, or is no JWT. */
async function getAuthorizationHeader({ 'id-token': token }: OidcConfig): Promise<string | undefined> {
  const authProvider = { name: 'oidc', config: { 'id-token': token?.trim() } };
  const config = new KubeConfig();
  // The server selects only the library's agent, which is not used.
  config.loadFromClusterAndUser(
    { name: 'oidc', server: 'https:', skipTLSVerify: false },
    { name: 'oidc', authProvider },
  );
  const options: { headers: { Authorization?: string } } = { headers: {} };
  await config.applyToHTTPSOptions(options).catch(() => undefined);
  return options.headers.Authorization;
}

function createIssuerRequester(
  config: OidcConfig,
  path: string,
  settings: CredentialSettings,
  signal: AbortSignal,
): IssuerRequester {
  const credentialProvider: CredentialProvider = {
    readStatic: async (read) => ({
      ca: await readPem({ path, fields: config }, 'idp-certificate-authority', read),
    }),
  };
  return async (text, request) => {
    const url = parseHttpUrl("the issuer's URL", text, 'https');
    const proxy = getProxyFromEnv(url, settings.env);
    if (url.protocol === 'http:' && (proxy || !isLoopback(url)))
      throw new Error(`${url.origin} is plain HTTP, which would expose the tokens`);
    const target = { server: new URL(url.origin), proxy, credentialProvider };
    const transport = new HttpTransport(
      target,
      new CredentialCache(credentialProvider, settings),
      settings.clock,
    );
    try {
      const response = await transport.send({ ...request, path: url.pathname + url.search }, signal);
      if (response.status === 200) return await readJsonBody(response);
      const { error } = await readJsonBody(response).catch((): JsonObject => ({}));
      const errorCode = OAUTH_ERROR_CODES.find((item) => item === error);
      throw new Error(
        `${url.origin} returned HTTP ${response.status}${errorCode ? ` (${errorCode}); log in again` : ''}`,
      );
    } finally {
      transport.close();
    }
  };
}

async function refreshTokens(
  config: OidcConfig,
  requestIssuer: IssuerRequester,
): Promise<{ 'id-token': string; 'refresh-token': string }> {
  const {
    'idp-issuer-url': issuer,
    'client-id': id,
    'client-secret': secret,
    'refresh-token': token,
  } = config;
  if (!token || !issuer || !id)
    throw new Error('renewal needs refresh-token, idp-issuer-url and client-id; log in again');
  const discovery = `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  const { token_endpoint: endpoint } = await requestIssuer(discovery, { method: 'GET', headers: {} });
  if (typeof endpoint !== 'string') throw new Error('the discovery document has no token_endpoint');
  const client = secret && Buffer.from([id, secret].map(encodeURIComponent).join(':')).toString('base64');
  const grant = { grant_type: 'refresh_token', refresh_token: token, ...(!client && { client_id: id }) };
  const { id_token: idToken, refresh_token: next } = await requestIssuer(endpoint, {
    method: 'POST',
    headers: {
      'content-type': 'application/x-www-form-urlencoded',
      ...(client && { authorization: `Basic ${client}` }),
    },
    body: new URLSearchParams(grant).toString(),
  });
  if (typeof idToken !== 'string') throw new Error('the issuer returned no id_token');
  return { 'id-token': idToken, 'refresh-token': typeof next === 'string' && next ? next : token };
}

/**
 * Many issuers accept a refresh token only once, and kubectl uses the same file. So the file is read again before
 * a renewal, and is given the new tokens after it.
 */
export function createOidcIssuer(
  entry: UserEntry,
  initialConfig: OidcConfig,
  settings: CredentialSettings,
): CredentialProvider['issue'] {
  let config = initialConfig;
  let lastFileConfig = JSON.stringify(initialConfig);

  async function renewAuthorization(signal: AbortSignal): Promise<string> {
    const latest = await readOidcConfig(entry).catch(() => undefined);
    if (latest && JSON.stringify(latest) !== lastFileConfig)
      [config, lastFileConfig] = [latest, JSON.stringify(latest)];
    const authorization = await getAuthorizationHeader(config);
    if (authorization) return authorization;
    const tokens = await refreshTokens(config, createIssuerRequester(config, entry.path, settings, signal));
    config = { ...config, ...tokens };
    await saveOidcTokens(entry, tokens).catch((error: unknown) =>
      settings.log.warn('Cannot save the renewed OIDC tokens, so the next login may be rejected', {
        kubeconfig: entry.path,
        error: getErrorMessage(error),
      }),
    );
    return `Bearer ${tokens['id-token']}`;
  }

  return async (_, signal) => {
    try {
      const authorization = (await getAuthorizationHeader(config)) ?? (await renewAuthorization(signal));
      return { authorization, expiresAt: settings.clock.now() + REREAD_PERIOD };
    } catch (error) {
      const problem = `user "${entry.name}" has no valid OIDC id-token, and cannot renew it: ${getErrorMessage(error)}`;
      throw new Error(escapeControlCharacters(problem), { cause: error });
    }
  };
}
