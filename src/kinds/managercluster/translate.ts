import {
  type ClusterSettings,
  type CredentialSource,
  DEFAULT_SECRET_KEYS,
  getRevisionFields,
  listSecretNames,
} from '../../model/cluster-settings.ts';
import type { ClusterRegistration, DesiredCluster } from '../../model/index.ts';
import type { CredentialReader } from '../../observer/desired/credential-reader.ts';
import { createInvalidSpec, type ValidatedCluster } from '../../observer/desired/source.ts';
import { LABELS } from '../../planner/labels.ts';
import { computeDigest } from '../../util/digest.ts';
import { translateSecretRef } from '../cluster-fields.ts';
import { toLegalHolds } from '../snapshot-holds.ts';
import type { ManagerCluster, ManagerClusterSpec } from './schema.ts';
import { buildClusterSpecHashV1 } from './spec-hash.ts';

const getCertificateSource = (spec: ManagerClusterSpec): CredentialSource | undefined =>
  translateSecretRef('clientCertificateSecretRef', spec.clientCertificateSecretRef, [
    'certificateKey',
    'privateKeyKey',
  ]);

export function getManagerClusterName({ metadata, spec }: ManagerCluster): string {
  return spec.name ?? `${metadata.namespace}/${metadata.name}`;
}

export function listManagerClusterSecrets({ spec }: ManagerCluster): string[] {
  return listSecretNames([
    spec.authTokenSecretRef && { ref: spec.authTokenSecretRef },
    getCertificateSource(spec),
  ]);
}

async function buildRegistration(
  name: string,
  spec: ManagerClusterSpec,
  settings: ClusterSettings,
  reader: CredentialReader,
): Promise<ClusterRegistration> {
  const token = spec.authTokenSecretRef;
  const fields = {
    host: spec.host,
    port: spec.port ?? 0,
    authToken: token ? await reader.readToken(token, token.key ?? DEFAULT_SECRET_KEYS.key) : '',
    forceTlsDisabled: spec.forceTLSDisabled ?? false,
    forceNonSslSessionPort: spec.forceNonSSLSessionPort ?? false,
  };
  return {
    ...fields,
    credentials: await reader.readCredentials(settings, getCertificateSource(spec)),
    specHash: { label: LABELS.specHash, value: buildClusterSpecHashV1(name, fields) },
  };
}

export async function translateManagerCluster(
  object: ManagerCluster,
  { owner, settings, errors }: ValidatedCluster,
  reader: CredentialReader,
): Promise<DesiredCluster> {
  const { spec, status } = object;
  const name = getManagerClusterName(object);
  const registration =
    errors.length > 0
      ? createInvalidSpec(errors)
      : await reader.tryResolve(() => buildRegistration(name, spec, settings, reader));
  return {
    id: owner.uid,
    title: name ? `cluster ${JSON.stringify(name)}` : 'nameless cluster',
    owner,
    revision: computeDigest([registration, getRevisionFields(settings), spec]),
    name,
    mode: 'manage',
    registration,
    adopt: settings.adopt,
    adoptAttempt: settings.adoptAttempt,
    previousId: status?.clusterId,
    deletionPolicy: settings.deletionPolicy,
    suspend: spec.suspend ?? false,
    legalHolds: errors.length > 0 ? undefined : toLegalHolds(spec.snapshotHolds),
    tasks: [],
    restores: [],
  };
}
