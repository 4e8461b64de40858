/** Manager ignores a `keyspace` or `dc` item that matches nothing, as long as another item matches. */
import type { ClusterContents } from '../backup/data-parts.ts';
import type { ObservedTask } from '../model/index.ts';
import { findUnmatchedGlobs, getGlobs } from '../tasktypes/glob-match.ts';
import { findSelectionIndex } from '../tasktypes/table-summary.ts';
import { quote } from '../util/text.ts';

/** Names the inclusions of `task` that match nothing in the latest schema or among the datacenters, if any. */
export function describeUnmatchedGlobs(
  { properties }: ObservedTask,
  { schema, datacenters }: ClusterContents,
): string | undefined {
  const selection = schema?.summary?.selections[findSelectionIndex(schema, getGlobs(properties, 'keyspace'))];
  const datacenterGlobs = datacenters
    ? findUnmatchedGlobs(getGlobs(properties, 'dc'), 'dc', datacenters)
    : [];
  const messages = [
    ...(selection?.unmatchedGlobs ?? []).map((glob) => `keyspace item ${quote(glob)} matches no table`),
    ...datacenterGlobs.map((glob) => `dc item ${quote(glob)} matches no datacenter`),
  ];
  return messages.join('; ') || undefined;
}
