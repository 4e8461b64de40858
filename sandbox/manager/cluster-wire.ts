/** Clusters as JSON. */
import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { Cluster, Credentials } from './database.ts';
import { serializeLabels } from './task-wire.ts';
import type { SimulatedVersion } from './version.ts';
import {
  createBadRequestError,
  GoStructReader,
  isId,
  NIL_ID,
  parseId,
  parseJson,
  withDecodeErrorPrefix,
} from './wire.ts';

/** The two fields of each credential type, with the names that Manager's errors use for a missing one. */
const CREDENTIAL_PAIRS = [
  { username: 'user', password: 'password' },
  {
    alternator_access_key_id: 'alternator access key ID',
    alternator_secret_access_key: 'alternator secret access key',
  },
  { ssl_user_cert_file: 'SSL user cert', ssl_user_key_file: 'SSL user key' },
] as const;

export interface ClusterRequest {
  readonly settings: Omit<Cluster, 'credentials' | 'knownHost'>;
  /** The credential fields that were sent, as sent. */
  readonly secrets: Readonly<Record<string, string | undefined>>;
  readonly withoutRepair: boolean;
}

export function parseCluster(body: string | undefined, managerVersion: SimulatedVersion): ClusterRequest {
  return withDecodeErrorPrefix(() => {
    const fields = new GoStructReader('Cluster', parseJson(body));
    const keys = CREDENTIAL_PAIRS.flatMap(Object.keys).filter(
      (key) => managerVersion.isAtLeast('3.7') || !key.startsWith('alternator'),
    );
    for (const key of Object.keys(CREDENTIAL_PAIRS[2])) {
      const text = fields.getString(key, '[]uint8')?.replace(/[\r\n]/g, '') ?? '';
      if (text.length % 4 || !/^[A-Za-z\d+/]*={0,2}$/.test(text))
        throw createBadRequestError('illegal base64 data');
    }
    return {
      settings: {
        id: parseId(fields.getString('id') ?? NIL_ID),
        name: fields.getString('name') ?? '',
        labels: managerVersion.isAtLeast('3.3.1') ? fields.getMap('labels') : undefined,
        host: fields.getString('host') ?? '',
        port: fields.getInt('port') ?? 0,
        authToken: fields.getString('auth_token') ?? '',
        forceTlsDisabled: fields.getBool('force_tls_disabled') ?? false,
        forceNonSslSessionPort: fields.getBool('force_non_ssl_session_port') ?? false,
      },
      secrets: Object.fromEntries(keys.map((key) => [key, fields.getString(key) || undefined])),
      withoutRepair: fields.getBool('without_repair') ?? false,
    };
  });
}

function validateKeyPair({ cert, key }: NonNullable<Credentials['tls']>): string | undefined {
  if (!cert.includes('-----BEGIN')) return 'failed to find any PEM data in certificate input';
  if (!key.includes('-----BEGIN')) return 'failed to find any PEM data in key input';
  try {
    const matches = new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
    return matches ? undefined : 'private key does not match public key';
  } catch {
    return 'failed to parse the key pair';
  }
}

/** Checks the request, and returns the credentials that it sets. */
export function validateCluster({ settings, secrets }: ClusterRequest): Credentials {
  if (isId(settings.name)) throw createBadRequestError('name cannot be an UUID');
  const [cql, alternator, tls] = CREDENTIAL_PAIRS.map((pair) => {
    const [first, second] = Object.keys(pair).map((key) => secrets[key]);
    if (first && second) return [first, second] as const;
    if (first || second) throw createBadRequestError(`missing ${Object.values(pair)[first ? 1 : 0]}`);
    return undefined;
  });
  const credentials: Credentials = {
    ...(cql && { cql: { username: cql[0], password: cql[1] } }),
    ...(alternator && { alternator: { accessKeyId: alternator[0], secretAccessKey: alternator[1] } }),
    ...(tls && { tls: { cert: atob(tls[0]), key: atob(tls[1]) } }),
  };
  const keyPairError = credentials.tls && validateKeyPair(credentials.tls);
  if (keyPairError) throw createBadRequestError(`invalid SSL user key pair: tls: ${keyPairError}`);
  return credentials;
}

export function serializeCluster(
  cluster: ClusterRequest['settings'],
  managerVersion: SimulatedVersion,
): object {
  return {
    id: cluster.id,
    name: cluster.name,
    labels: serializeLabels(cluster.labels, managerVersion),
    host: cluster.host,
    port: cluster.port || undefined,
    auth_token: cluster.authToken,
    force_tls_disabled: cluster.forceTlsDisabled,
    force_non_ssl_session_port: cluster.forceNonSslSessionPort,
  };
}

export function serializeListedCluster(cluster: Cluster, managerVersion: SimulatedVersion): object {
  const isAtLeast37 = managerVersion.isAtLeast('3.7');
  const cql = cluster.credentials.cql ? 'set' : isAtLeast37 ? undefined : 'not set';
  const alternator = isAtLeast37 && cluster.credentials.alternator ? 'set' : undefined;
  return Object.assign(serializeCluster(cluster, managerVersion), {
    username: cql,
    password: cql,
    alternator_access_key_id: alternator,
    alternator_secret_access_key: alternator,
  });
}
