import { type KubeEndpoint, sendRequest } from './http.ts';

export interface ServedResource {
  readonly group: string;
  readonly apiVersion: string;
  readonly kind: string | undefined;
  readonly plural: string;
  readonly isNamespaced: boolean;
}

interface Discovery {
  readonly items?: readonly {
    readonly metadata: { readonly name?: string };
    readonly versions: readonly {
      readonly version: string;
      readonly resources?: readonly {
        readonly resource: string;
        readonly scope: string;
        readonly responseKind?: { readonly kind: string };
      }[];
    }[];
  }[];
}

/** Kubernetes 1.29 serves only the beta. */
const AGGREGATED_DISCOVERY = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .join(',');

/** Discovery, which kubectl uses too, lists a custom kind once its CRD is established. */
export async function discoverResources(endpoint: KubeEndpoint): Promise<ServedResource[]> {
  const responses = await Promise.all(
    ['/api', '/apis'].map((path) =>
      sendRequest<Discovery>(endpoint, 'GET', path, undefined, { accept: AGGREGATED_DISCOVERY }),
    ),
  );
  return responses
    .flatMap(({ body }) => body.items ?? [])
    .flatMap(({ metadata: { name: group = '' }, versions }) =>
      versions.flatMap(({ version, resources = [] }) =>
        resources.map(({ resource, scope, responseKind }) => ({
          group,
          apiVersion: group ? `${group}/${version}` : version,
          kind: responseKind?.kind,
          plural: resource,
          isNamespaced: scope === 'Namespaced',
        })),
      ),
    );
}

/** The served resources as `plural.group`. */
export async function discoverResourceNames(endpoint: KubeEndpoint): Promise<Set<string>> {
  return new Set((await discoverResources(endpoint)).map(({ plural, group }) => `${plural}.${group}`));
}
