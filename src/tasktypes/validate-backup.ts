import * as z from 'zod/mini';
import { optional, required } from '../api/fields.ts';
import { formatCount } from '../util/format.ts';
import { asArray, asString, filterRecords, isRecord } from '../util/json.ts';
import { createLocationsSchema, LOCATIONS_DESCRIPTION, locationTraits } from './common-properties.ts';
import { asCount, computeFraction, type RunDetail, type TaskProgress } from './run-progress.ts';
import { defineProperties, type TaskType } from './task-type.ts';

const fields = {
  location: required(createLocationsSchema(), `Where the snapshots to check are. ${LOCATIONS_DESCRIPTION}`),
  deleteOrphanedFiles: optional(z.boolean(), 'Deletes files that belong to no snapshot.'),
  parallel: optional(z.int(), 'Stored by Manager, where it has no effect.'),
};

/** Manager gives a list with an entry for each node, but a single blank entry before the first run. */
function readProgress(wire: unknown): TaskProgress {
  const nodes = [wire].flat().filter(isRecord);
  const files = nodes.reduce((sum, node) => sum + asCount(node.scanned_files), 0);
  const done = nodes.filter((node) => node.completed_at).length;
  return { share: computeFraction(done, nodes.length), text: `${files} files scanned` };
}

function readDetail(wire: unknown): RunDetail {
  const nodes = filterRecords(wire);
  return {
    nodes: nodes.map((item) => ({ node: asString(item.host), ...readProgress(item) })),
    failures: nodes.flatMap(({ host, broken_snapshots: broken, missing_files: missing }) => {
      const tags = asArray(broken).map(asString).join(', ');
      return tags
        ? { node: asString(host), error: `${formatCount(asCount(missing), 'file')} missing from ${tags}` }
        : [];
    }),
  };
}

export const validateBackup = {
  name: 'validate_backup',
  section: {
    field: 'validateBackup',
    schema: optional(
      z.object(fields),
      'Makes this a task that checks backups for missing and orphaned files.',
    ),
  },
  properties: defineProperties(fields, { location: locationTraits }),
  defaultDeletionPolicy: 'Delete',
  locks: 'nothing',
  readProgress,
  readDetail,
} as const satisfies TaskType;
