/**
 * The problems of the daemon itself, with the thresholds of their alerts. A command cannot scrape the daemon, so the
 * leader stores them in an annotation of its Lease.
 */
import type { AnyInformer } from '../informers/factory.ts';
import { MINUTE } from '../util/time.ts';
import type { MetricSources } from './gauge-table.ts';

const MAX_STARTUP_TIME = MINUTE;
const MAX_SYNC_DELAY = 10 * MINUTE;
const MAX_CACHE_STALENESS = 2 * MINUTE;

/** A kind whose CRD was never installed has no cache to go stale. If the CRD goes later, the cache is still used. */
export const listCachingInformers = (sources: MetricSources): AnyInformer[] =>
  sources.listInformers().filter(({ hasSynced, unavailable }) => hasSynced || !unavailable);

/** `leadingFor` is the time since this process became the leader. */
export function listDaemonProblems(sources: MetricSources, leadingFor: number): string[] {
  const isManagerUp = sources.isManagerUp();
  if (isManagerUp === undefined && leadingFor <= MAX_STARTUP_TIME) return [];
  const forbiddenResources = sources
    .listInformers()
    .flatMap(({ name, forbidden }) => (forbidden ? name : []));
  const staleCaches = listCachingInformers(sources)
    .filter((informer) => informer.getStaleness() > MAX_CACHE_STALENESS)
    .map(({ name }) => name);
  return [
    isManagerUp === undefined && 'has not begun to reconcile',
    isManagerUp === false && 'cannot reach Manager',
    forbiddenResources.length > 0 && `may not list ${forbiddenResources.join(', ')}`,
    sources.isStateFailing() && 'cannot record deletions in the state ConfigMap',
    sources.getSyncDelay() > MAX_SYNC_DELAY && 'is over ten minutes late with a poll',
    sources.countFailingStatusWrites() > 0 && 'cannot write the status of some objects',
    sources.listOverlappingClusters().length > 0 &&
      'selects clusters that the shard of another Manager selects too',
    staleCaches.length > 0 && `no longer sees changes to ${staleCaches.join(', ')}`,
  ].filter((problem) => problem !== false);
}
