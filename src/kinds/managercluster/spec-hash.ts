/**
 * A ManagerCluster's `spec-hash` label. The keys here are a stored format: changing one rewrites every cluster in
 * Manager. They are spelled out so that renaming an internal field cannot change the hash.
 */
import type { ClusterRegistration } from '../../model/index.ts';
import { computeDigest } from '../../util/digest.ts';

/** Credentials are excluded: each has a fingerprint label of its own. */
export function buildClusterSpecHashV1(
  name: string,
  registration: Omit<ClusterRegistration, 'credentials' | 'specHash'>,
): string {
  return computeDigest({
    name,
    host: registration.host,
    port: registration.port,
    authToken: registration.authToken,
    forceTlsDisabled: registration.forceTlsDisabled,
    forceNonSslSessionPort: registration.forceNonSslSessionPort,
  });
}
