/** Checks that our CRDs are served, and have every field of this release. */
import { GROUP } from '../../api/names.ts';
import { buildCrds, CRDS, type CustomResourceDefinition, findNewerRelease } from '../../kinds/crds.ts';
import { API_KINDS } from '../../kinds/registry.ts';
import { SCYLLA_CLUSTERS } from '../../kinds/scyllacluster/schema.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import { filterRecords, isRecord } from '../../util/json.ts';
import { VERSION } from '../../util/version.ts';
import {
  buildFailure,
  buildWarning,
  type CheckContext,
  type Finding,
  formatList,
  withDefaultPass,
} from './check.ts';

const APPLY_COMMAND = 'manager-controller crds | kubectl apply --server-side --force-conflicts -f -';

function listFieldPaths(schema: unknown, prefix = ''): string[] {
  if (!isRecord(schema)) return [];
  return [
    ...listFieldPaths(schema.items, prefix),
    ...Object.entries(getRecordAt(schema, 'properties')).flatMap(([name, field]) => [
      prefix + name,
      ...listFieldPaths(field, `${prefix}${name}.`),
    ]),
  ];
}

const listCrdFields = (crd: CustomResourceDefinition): string[] =>
  filterRecords(getRecordAt(crd, 'spec').versions).flatMap((version) =>
    listFieldPaths(getRecordAt(version, 'schema', 'openAPIV3Schema')),
  );

function compareCrd(expected: CustomResourceDefinition, installed: CustomResourceDefinition): Finding[] {
  const { name } = expected.metadata;
  const newerRelease = findNewerRelease(installed);
  if (newerRelease) {
    const message = `${name} is of release ${newerRelease}, and this command of ${VERSION}`;
    return [buildWarning('CrdNewer', message, `Install the command of release ${newerRelease}.`)];
  }
  const installedFields = new Set(listCrdFields(installed));
  const missingFields = listCrdFields(expected).filter((path) => !installedFields.has(path));
  if (missingFields.length === 0) return [];
  const message = `${name} lacks ${formatList(missingFields)}, so Kubernetes drops or rejects these fields`;
  return [buildFailure('CrdOutdated', message, `Run: ${APPLY_COMMAND}`)];
}

export async function checkCrds({ watched, signal }: CheckContext): Promise<Finding[]> {
  const resources = API_KINDS.flatMap(({ crd, resource }) => (crd ? resource : []));
  const isServed = await Promise.all(resources.map((resource) => watched.isServed(resource, { signal })));
  const missingNames = resources
    .filter((_, index) => !isServed[index])
    .map(({ plural }) => `${plural}.${GROUP}`);
  // A drop-in replacement of scylla-operator's controller works without our CRDs.
  if (missingNames.length === resources.length && (await watched.isServed(SCYLLA_CLUSTERS, { signal }))) {
    const message = `no CRD of ${GROUP} is installed, so only scylla-operator's kinds can be used`;
    return [buildWarning('CrdsNotInstalled', message, `To use the other kinds, run: ${APPLY_COMMAND}`)];
  }
  if (missingNames.length > 0)
    return [
      buildFailure('CrdMissing', `not installed: ${formatList(missingNames)}`, `Run: ${APPLY_COMMAND}`),
    ];

  const findings = await Promise.all(
    buildCrds().map(async (expected) =>
      compareCrd(expected, await watched.resource(CRDS).get({ name: expected.metadata.name }, { signal })),
    ),
  );
  return withDefaultPass(
    findings.flat(),
    `all ${resources.length} CRDs have the fields of release ${VERSION}`,
  );
}
