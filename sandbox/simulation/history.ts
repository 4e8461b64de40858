/**
 * Every object version that users have declared, in the scenario's own model. It is the oracle's only source of
 * Kubernetes state.
 */

export type DeclaredKind =
  | 'ScyllaCluster'
  | 'ManagerCluster'
  | 'ManagerClusterConfig'
  | 'ManagerTask'
  | 'ManagerRestore'
  | 'ManagerPolicy';
export type DeletionPolicyName = 'Disable' | 'Delete' | 'Retain';

export const SHARDS = ['east', 'west'] as const;
export type Shard = (typeof SHARDS)[number];

/** A bad cron, properties nested thousands deep, or a field of the wrong type. */
export type SpecDefect = 'cron' | 'depth' | 'shape';

export interface ObjectRef {
  readonly kind: DeclaredKind | 'Secret';
  readonly namespace: string;
  readonly name: string;
}

export interface TaskSpec {
  /** Unique to each edit. It is sent as `num_retries`, so a task in Manager identifies its spec. */
  readonly serial: number;
  readonly type: 'backup' | 'repair';
  readonly name: string;
  readonly cron: string;
  readonly retention: number;
  readonly suspend: boolean;
  /** Why it cannot be translated. */
  readonly broken: SpecDefect | false;
}

export interface DeclaredObject extends ObjectRef {
  /** A ScyllaCluster's entries, a ManagerTask's one task, or a ManagerPolicy's templates. */
  readonly tasks: readonly TaskSpec[];
  /** The cluster that a task, restore, config or Secret is for. */
  readonly cluster?: ObjectRef;
  readonly paused?: boolean;
  /** Immutable for the object's lifetime. */
  readonly policy?: DeletionPolicyName;
  readonly suspend?: boolean;
  /** The time in a cluster's `suspend-until` annotation. */
  readonly suspendUntil?: number;
  /** The label by which a shard selects a cluster. */
  readonly shard?: Shard;
  /** The cluster has the label that the ManagerPolicy selects. On a config, false is another value of that label. */
  readonly hasPolicyLabel?: boolean;
  /** A config has a `gcGrace` that cannot be parsed. */
  readonly isInvalid?: boolean;
  /** The ManagerTask is one that the controller wrote for the ManagerPolicy. */
  readonly isPolicyChild?: boolean;
  /** A ManagerTask's `maxAge`, in milliseconds. Immutable for the object's lifetime. */
  readonly maxAge?: number;
  /** The ID to adopt: a manually created task for a ManagerTask, or a cluster that two installations declare. */
  readonly adopt?: string;
  readonly runRequest?: string;
  /** A ManagerCluster takes a CQL login from its Secret, where the password is the token. */
  readonly login?: boolean;
  readonly token?: string;
  readonly restore?: { readonly tag: string; readonly content: 'Schema' | 'Tables' | 'SchemaAndTables' };
  /** A ManagerCluster's attempt to claim a cluster of another namespace. */
  readonly crossNamespaceClaim?: { readonly name?: string; readonly adopt?: string };
}

export interface ObjectVersion extends DeclaredObject {
  readonly uid: string;
  /** The revision of the change that stored this version. */
  readonly since: number;
  /** The revision of the change that replaced or deleted this version. */
  until: number;
}

export const POLICY_REF: ObjectRef = { kind: 'ManagerPolicy', namespace: '', name: 'gold' };

export const formatObjectRef = ({ kind, namespace, name }: ObjectRef): string =>
  `${kind} ${namespace}/${name}`;
export const isSameObjectRef = (a: ObjectRef | undefined, b: ObjectRef): boolean =>
  a?.kind === b.kind && a.namespace === b.namespace && a.name === b.name;
export const isCluster = ({ kind }: ObjectRef): boolean =>
  kind === 'ScyllaCluster' || kind === 'ManagerCluster';
export const getManagerName = ({ namespace, name }: ObjectRef): string => `${namespace}/${name}`;
export const getClusterHost = ({ kind, namespace, name }: ObjectRef): string =>
  kind === 'ScyllaCluster' ? `${name}-client.${namespace}.svc` : `${name}.${namespace}.example`;

/** The prefix of every token, so that one substring search detects a leak. */
export const TOKEN_PREFIX = 's3cr3t-';

/** Shared by the installations of one scenario, so that UIDs and serials are unique in Manager. */
interface SharedCounters {
  uids: number;
  serials: number;
  readonly specs: Map<number, TaskSpec>;
}

export class ObjectHistory {
  readonly versions: ObjectVersion[] = [];
  /** By UID, on the monotonic clock. */
  readonly deletedAt = new Map<string, number>();
  /** The deletions that an etcd rollback reverted, each with the rollback's revision. */
  readonly revertedDeletions: { readonly uid: string; readonly deletedAt: number; readonly until: number }[] =
    [];
  /** The UIDs in a mass deletion that is not yet confirmed. */
  readonly unconfirmedUids = new Set<string>();
  /** The IDs of clusters and tasks that were created directly in Manager. */
  readonly manuallyCreatedIds: Set<string>;
  /** The IDs of backups whose retention was set directly in Manager. */
  readonly manualRetentionIds: Set<string>;
  /** By cluster ID, the object that it was first registered for, or that adopted it. */
  readonly originalOwners = new Map<string, ObjectVersion>();
  /** The IDs of the clusters that operator 1.17 registered, until a controller updates them for a live object. */
  readonly unclaimedClusterIds = new Set<string>();
  isOperatorInstalled = false;
  /** By UID, the revision at which operator 1.18 put its condition on a ScyllaCluster. */
  readonly operatorManagedSince = new Map<string, number>();
  readonly #counters: SharedCounters;

  constructor(original?: ObjectHistory) {
    this.manuallyCreatedIds = original?.manuallyCreatedIds ?? new Set();
    this.manualRetentionIds = original?.manualRetentionIds ?? new Set();
    this.#counters = original ? original.#counters : { uids: 0, serials: 0, specs: new Map() };
  }

  allocateUid(): string {
    return `00000000-0000-4000-9000-${String(++this.#counters.uids).padStart(12, '0')}`;
  }

  allocateSerial(): number {
    return ++this.#counters.serials;
  }

  add(declaration: DeclaredObject, uid: string, since: number): void {
    this.versions.push({ ...declaration, uid, since, until: Infinity });
    for (const spec of declaration.tasks) this.#counters.specs.set(spec.serial, spec);
  }

  /** Makes `savedVersions` live again, with their original UIDs. */
  rollBackTo(savedVersions: readonly ObjectVersion[], revision: number, now: number): void {
    for (const version of this.listLive()) {
      version.until = revision;
      if (!savedVersions.some(({ uid }) => uid === version.uid)) this.deletedAt.set(version.uid, now);
    }
    for (const version of savedVersions) {
      const { uid } = version;
      const deletedAt = this.deletedAt.get(uid);
      if (deletedAt !== undefined) this.revertedDeletions.push({ uid, deletedAt, until: revision });
      this.deletedAt.delete(uid);
      this.add(version, uid, revision);
    }
  }

  listLive(): ObjectVersion[] {
    return this.versions.filter(({ until }) => until === Infinity);
  }

  findLive(objectRef: ObjectRef): ObjectVersion | undefined {
    return this.versions.findLast(
      (candidate) => candidate.until === Infinity && isSameObjectRef(candidate, objectRef),
    );
  }

  listConfigVersions(cluster: ObjectRef | undefined): ObjectVersion[] {
    return this.versions.filter(
      (version) =>
        version.kind === 'ManagerClusterConfig' && cluster && isSameObjectRef(version.cluster, cluster),
    );
  }

  listLiveConfigs(cluster: ObjectRef | undefined): ObjectVersion[] {
    return this.listConfigVersions(cluster).filter(({ until }) => until === Infinity);
  }

  hasUnusableConfig(cluster: ObjectRef): boolean {
    const configs = this.listLiveConfigs(cluster);
    return configs.length > 1 || configs.some(({ isInvalid }) => isInvalid);
  }

  /** Whether nothing may be written for `object`: it or its config is paused, or that config is unusable. */
  isWriteBlocked(object: ObjectVersion): boolean {
    return (
      [object, ...this.listLiveConfigs(object)].some(({ paused }) => paused) || this.hasUnusableConfig(object)
    );
  }

  findLatestByUid(uid: string | undefined): ObjectVersion | undefined {
    return this.versions.findLast((candidate) => candidate.uid === uid);
  }

  findSpec(serial: number | undefined): TaskSpec | undefined {
    return serial === undefined ? undefined : this.#counters.specs.get(serial);
  }
}
