/** Generates the CustomResourceDefinitions. The daemon needs that only for --install-crds, so it imports this lazily. */
import * as z from 'zod/mini';
import { type ApiKind, buildColumn, type CrdDetails } from '../api/api-kind.ts';
import { OPENAPI_EXTENSIONS, type OpenApiExtensions } from '../api/fields.ts';
import { GROUP } from '../api/names.ts';
import type { KubeObject, Resource } from '../clientset/types.ts';
import { toPlainJson } from '../util/json.ts';
import { VERSION } from '../util/version.ts';
import { API_KINDS } from './registry.ts';

export interface CustomResourceDefinition extends KubeObject {
  readonly spec: object;
  readonly status?: { readonly conditions?: readonly { readonly type: string; readonly status: string }[] };
}

export const CRDS: Resource<CustomResourceDefinition> = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
};

const VERSION_ANNOTATION = `${GROUP}/version`;

/** The release that wrote this CRD, if it is later than ours. A suffix such as `-rc.1` is not compared. */
export function findNewerRelease({ metadata }: CustomResourceDefinition): string | undefined {
  const release = metadata.annotations?.[VERSION_ANNOTATION];
  const parseVersion = (version = ''): number[] =>
    (/^[\d.]*/.exec(version)?.[0] ?? '').split('.').map(Number);
  const current = parseVersion(VERSION);
  const difference = parseVersion(release)
    .map((part, index) => part - (current[index] ?? 0))
    .find((item) => item !== 0);
  return (difference ?? 0) > 0 ? release : undefined;
}

/** Rewrites one node of a JSON Schema into the subset that Kubernetes calls structural. */
function makeStructural(node: Record<string, unknown>): void {
  if (node.anyOf) {
    delete node.anyOf;
    node['x-kubernetes-int-or-string'] = true;
  }
  if (node.type === 'integer') node.format = 'int64';
  if (node.minimum === Number.MIN_SAFE_INTEGER) delete node.minimum;
  if (node.maximum === Number.MAX_SAFE_INTEGER) delete node.maximum;
  delete node.propertyNames;
  delete node.readOnly;
  // The API server drops an empty map. A server-side apply, such as Helm's, would then always see a difference.
  if (node.properties && Object.keys(node.properties).length === 0) delete node.properties;
  if (node.additionalProperties && Object.keys(node.additionalProperties).length === 0) {
    delete node.additionalProperties;
    node['x-kubernetes-preserve-unknown-fields'] = true;
  }
}

function toOpenApiSchema(schema: z.core.$ZodType, extensions: OpenApiExtensions): object {
  const converted = z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    override({ zodSchema, jsonSchema }) {
      makeStructural(jsonSchema);
      Object.assign(jsonSchema, OPENAPI_EXTENSIONS.get(zodSchema));
    },
  });
  // YAML would print shared nodes as anchors.
  return toPlainJson({ ...extensions, ...converted });
}

function buildCrd({ resource, scope, spec }: ApiKind, details: CrdDetails): CustomResourceDefinition {
  const { shortName, description, status, columns } = details;
  const { kind, plural, apiVersion } = resource;
  const properties = {
    apiVersion: { type: 'string', description: 'The group and version of this object.' },
    kind: { type: 'string', description: 'The kind of this object.' },
    metadata: { type: 'object' },
    spec: toOpenApiSchema(spec, details.spec),
    // Helm and Flux take an object without a status for ready. With this default, they wait for the first sync.
    status: {
      ...toOpenApiSchema(status, { description: 'What the controller last observed.' }),
      default: { observedGeneration: -1 },
    },
  };
  return {
    apiVersion: CRDS.apiVersion,
    kind: CRDS.kind,
    metadata: {
      name: `${plural}.${GROUP}`,
      labels: { 'app.kubernetes.io/name': 'manager-controller' },
      annotations: { [VERSION_ANNOTATION]: VERSION },
    },
    spec: {
      group: GROUP,
      scope,
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: kind.toLowerCase(),
        shortNames: [shortName],
        categories: ['scylla-manager'],
      },
      versions: [
        {
          name: apiVersion.slice(GROUP.length + 1),
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: [...columns, buildColumn('Age', '.metadata.creationTimestamp', 'date')],
          schema: { openAPIV3Schema: { type: 'object', description, required: ['spec'], properties } },
        },
      ],
    },
  };
}

export function buildCrds(): CustomResourceDefinition[] {
  return API_KINDS.flatMap((kind) => (kind.crd ? buildCrd(kind, kind.crd) : []));
}
