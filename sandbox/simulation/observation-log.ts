/**
 * The responses that one process has received. Neither server can reject a stale write, so a write is checked against
 * the state that its sender could have observed during one reconcile, not against the state when it was applied.
 */
import { TIMING } from './context.ts';
import type { DeclaredObject } from './history.ts';
import { getResource } from './manifests.ts';
import { unparkTask, type WireCluster, type WireTask } from './wire.ts';

interface Observation<T> {
  readonly at: number;
  readonly value: T;
}

/** The two Secret selections have separate watches, which may lag independently. */
export function getStreamForPath(path: string): string {
  const [, plural = '', query = ''] = /([^/?]*)(?:\?(.*))?$/.exec(path) ?? [];
  return plural === 'secrets' && !decodeURIComponent(query).includes('!=') ? 'operator secrets' : plural;
}

type EndedVersion = Pick<DeclaredObject, 'kind' | 'cluster'> & { readonly until: number };

/** A pseudo-stream whose value is 1 once discovery has reported that operator 1.18 is installed. */
const DISCOVERY_STREAM = 'discovery';

function getStreamForVersion(version: EndedVersion): string {
  const isOperatorSecret = version.kind === 'Secret' && version.cluster?.kind === 'ScyllaCluster';
  return isOperatorSecret ? 'operator secrets' : getResource(version).plural;
}

export class ObservationLog {
  readonly #getUptime: () => number;
  readonly #versions = new Map<string, Observation<number>[]>();
  /** By stream, the offset of the epoch in which it was last listed. */
  readonly #listEpochOffsets = new Map<string, number>();
  /** By cluster ID, when Manager last accepted its update. */
  readonly #updatedAt = new Map<string, number>();
  #replies: Observation<{ path: string; body: string }>[] = [];

  /** `getUptime` does not advance while the process is paused. */
  constructor(getUptime: () => number) {
    this.#getUptime = getUptime;
  }

  /** A watch that continues after an etcd rollback does not report the rollback's changes. Only a list does. */
  recordResourceVersion(
    stream: string,
    offset: number,
    resourceVersion: number,
    source: 'list' | 'watch',
  ): void {
    if (source === 'list') this.#listEpochOffsets.set(stream, offset);
    if (this.#listEpochOffsets.get(stream) === offset) this.#record(stream, offset + resourceVersion);
  }

  recordClusterUpdate(clusterId: string): void {
    this.#updatedAt.set(clusterId, this.#getUptime());
  }

  /** If true, the sender may consider itself the cluster's owner, regardless of earlier reads. */
  hasRecentlyUpdated(clusterId: string): boolean {
    return (this.#updatedAt.get(clusterId) ?? -Infinity) >= this.#getUptime() - TIMING.sync;
  }

  recordDiscovery(isOperatorInstalled: boolean): void {
    this.#record(DISCOVERY_STREAM, Number(isOperatorInstalled));
  }

  recordReply(path: string, body: string): void {
    this.#replies = [...this.#getRecentReplies(), { at: this.#getUptime(), value: { path, body } }];
  }

  /** False once the process has had a newer version for longer than the reconcile timeout. */
  isVisible(version: EndedVersion): boolean {
    return version.until > this.#getSettledValue(getStreamForVersion(version));
  }

  hasEndedBeforeFirstList(version: EndedVersion): boolean {
    return version.until <= (this.#versions.get(getStreamForVersion(version))?.[0]?.value ?? 0);
  }

  get hasDiscoveredOperator(): boolean {
    return this.#getSettledValue(DISCOVERY_STREAM) > 0;
  }

  /** Returns the task lists of `clusterId` received within the reconcile timeout. */
  getRecentTaskLists(clusterId: string): WireTask[][] {
    return this.#getRecentReplies()
      .filter(({ value }) => value.path.startsWith(`/cluster/${clusterId}/tasks?`))
      .map(({ value }) => ((JSON.parse(value.body) as WireTask[] | null) ?? []).map(unparkTask));
  }

  /** Returns the versions of the cluster received within the reconcile timeout. */
  getObservedClusters(clusterId: string): WireCluster[] {
    return this.#getRecentReplies()
      .filter(({ value }) => value.path === '/clusters' || value.path === `/cluster/${clusterId}`)
      .flatMap(({ value }) => (JSON.parse(value.body) as WireCluster | WireCluster[] | null) ?? [])
      .filter(({ id }) => id === clusterId);
  }

  #record(stream: string, value: number): void {
    const entries = this.#versions.getOrInsert(stream, []);
    entries.push({ at: this.#getUptime(), value });
  }

  #getSettledValue(stream: string): number {
    const entries = this.#versions.get(stream) ?? [];
    return (entries.findLast(({ at }) => at < this.#getUptime() - TIMING.sync) ?? entries[0])?.value ?? 0;
  }

  #getRecentReplies(): Observation<{ path: string; body: string }>[] {
    return this.#replies.filter(({ at }) => at >= this.#getUptime() - TIMING.sync);
  }
}
