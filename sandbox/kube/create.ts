// Creates objects with the request that `kubectl apply` sends for a new one. kubectl itself first downloads and parses
// the OpenAPI document of each API group, which costs it and the server far more CPU than the creation.
import { sortKeys } from '../../src/util/digest.ts';
import { discoverResources } from './discovery.ts';
import { type KubeEndpoint, sendRequest } from './http.ts';

interface Manifest {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata?: { readonly namespace?: string; readonly annotations?: object };
}

const LAST_APPLIED_ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';
const CREATE_QUERY = 'fieldManager=kubectl-client-side-apply&fieldValidation=Strict';

/** The annotation has kubectl's encoding, or else a later `kubectl apply` of the same manifest would rewrite it. */
function withLastApplied(manifest: Manifest, namespace: string | undefined): Manifest {
  const metadata = { ...manifest.metadata, namespace, annotations: manifest.metadata?.annotations ?? {} };
  const json = JSON.stringify({ ...manifest, metadata }, sortKeys).replace(
    /[<>&]/g,
    (character) => `\\u00${character.charCodeAt(0).toString(16)}`,
  );
  const annotations = { ...metadata.annotations, [LAST_APPLIED_ANNOTATION]: `${json}\n` };
  return { ...manifest, metadata: { ...metadata, annotations } };
}

/** Creates `manifests` in order. Returns those that were not created, because they exist or are invalid. */
export async function createNewObjects(
  endpoint: KubeEndpoint,
  manifests: readonly Manifest[],
): Promise<Manifest[]> {
  const resources = await discoverResources(endpoint);
  async function createObject(manifest: Manifest): Promise<boolean> {
    const resource = resources.find(
      ({ apiVersion, kind }) => apiVersion === manifest.apiVersion && kind === manifest.kind,
    );
    if (!resource) return false;
    const root = `${resource.group ? '/apis' : '/api'}/${resource.apiVersion}`;
    const namespace = resource.isNamespaced ? (manifest.metadata?.namespace ?? 'default') : undefined;
    const path = `${root}${namespace ? `/namespaces/${namespace}` : ''}/${resource.plural}?${CREATE_QUERY}`;
    const body = withLastApplied(manifest, namespace);
    const { status } = await sendRequest(endpoint, 'POST', path, body, {
      'content-type': 'application/json',
    });
    return status === 201;
  }

  const remainingManifests = [];
  for (const manifest of manifests) if (!(await createObject(manifest))) remainingManifests.push(manifest);
  return remainingManifests;
}
