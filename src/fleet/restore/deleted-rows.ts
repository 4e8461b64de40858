/** A deletion wins over a restored row only while its tombstone exists. */
import { getStatementName } from '../../snapshots/schema-statements.ts';
import { parseTombstoneGc } from '../../tasktypes/table-summary.ts';
import { getQualifiedName, type RestoreFacts } from './facts.ts';

/**
 * The selected tables that may have dropped the tombstones of deletions since the snapshot. In the mode `timeout` that
 * takes `gc_grace_seconds`, which only the snapshot's schema shows; `repair` and `immediate` have no minimum.
 */
export function listTablesPastGrace(facts: RestoreFacts, now: number): string[] {
  const { snapshot, tables, statements = [], tablesDryRun } = facts;
  const cqlByName = new Map(
    statements.filter(({ type }) => type === 'table').map((item) => [getStatementName(item), item.cql]),
  );
  const liveModes = new Map(tablesDryRun?.tables.map((item) => [getQualifiedName(item), item.tombstoneGc]));
  return tables.map(getQualifiedName).filter((name) => {
    const { mode, grace } = parseTombstoneGc(cqlByName.get(name) ?? '');
    // The mode may have changed since the snapshot, as an unfinished restore changes it, so both count.
    return [mode, liveModes.get(name)].some(
      (item) =>
        item === 'repair' || item === 'immediate' || (item === 'timeout' && now - snapshot.time > grace),
    );
  });
}
