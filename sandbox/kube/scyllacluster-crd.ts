// A substitute for scylla-operator 1.17's CRD. Tasks have its fields and defaults, since defaults affect the hashes,
// and their unknown fields are pruned likewise. The rest of the object is preserved.
const string = { type: 'string' };
const strings = { type: 'array', items: string };
const integer = { type: 'integer', format: 'int64' };
const openObject = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

type Fields = Readonly<Record<string, object>>;

const taskFields: Fields = {
  name: string,
  cron: string,
  timezone: string,
  startDate: string,
  interval: string,
  numRetries: integer,
  dc: strings,
  keyspace: strings,
};
const backupFields: Fields = {
  ...taskFields,
  location: strings,
  retention: integer,
  rateLimit: strings,
  snapshotParallel: strings,
  uploadParallel: strings,
};
const repairFields: Fields = {
  ...taskFields,
  failFast: { type: 'boolean' },
  host: string,
  intensity: string,
  parallel: integer,
  smallTableThreshold: string,
};
const statusFields: Fields = {
  id: string,
  error: string,
  labels: { type: 'object', additionalProperties: string },
};

function buildListSchema(fields: Fields, defaults: Readonly<Record<string, string | number>> = {}): object {
  const properties = Object.entries(fields).map(
    ([name, schema]) => [name, name in defaults ? { ...schema, default: defaults[name] } : schema] as const,
  );
  return { type: 'array', items: { type: 'object', properties: Object.fromEntries(properties) } };
}

export function buildScyllaClusterCrd(): object {
  const spec = {
    backups: buildListSchema(backupFields, { numRetries: 3, retention: 3 }),
    repairs: buildListSchema(repairFields, {
      numRetries: 3,
      intensity: '1',
      parallel: 0,
      smallTableThreshold: '1GiB',
    }),
  };
  const status = {
    managerId: string,
    backups: buildListSchema({ ...backupFields, ...statusFields }),
    repairs: buildListSchema({ ...repairFields, ...statusFields }),
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'scyllaclusters.scylla.scylladb.com' },
    spec: {
      group: 'scylla.scylladb.com',
      scope: 'Namespaced',
      names: { kind: 'ScyllaCluster', plural: 'scyllaclusters', singular: 'scyllacluster' },
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: [
            { name: 'Manager ID', type: 'string', jsonPath: '.status.managerId' },
            { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
          ],
          schema: {
            openAPIV3Schema: {
              type: 'object',
              properties: {
                spec: { ...openObject, properties: spec },
                status: { ...openObject, properties: status },
              },
            },
          },
        },
      ],
    },
  };
}
