/** Resolves the names on a command line, and lists only the namespaces that it has to search for them. */
import { hasStatusCode } from '../clientset/api-error.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { NameNotFoundError, parseObjectReference } from '../fleet/object-names.ts';
import {
  findCluster,
  readResolvedCluster,
  requireClusterId,
  requireClusterMatch,
  type ResolvedCluster,
  type ClusterMatch,
} from '../fleet/resolve-cluster.ts';
import type { SourceObject } from '../observer/desired/source.ts';
import { isDnsLabel } from '../util/kube-syntax.ts';
import type { Io } from './command.ts';
import type { FlagValues } from './flag.ts';
import { loadFleetFromFlags } from './open-fleet.ts';
import type { clusterFlags } from './options/client.ts';
import { clusterIdType } from './options/value-types.ts';
import type { Session } from './session.ts';

/** Looks a name up in `fleet`, or throws a `NameNotFoundError`. A bare name is in `defaultNamespace`. */
type NameLookup<T> = (fleet: Fleet, defaultNamespace: string) => T | Promise<T>;

/** The first segment of `argument`, if it can be a namespace. */
function listImpliedNamespaces(argument: string): string[] {
  const { namespace } = parseObjectReference(argument);
  return namespace !== undefined && isDnsLabel(namespace) ? [namespace] : [];
}

const isForbidden = (error: unknown): boolean => error instanceof Error && hasStatusCode(error.cause, 403);

export class NameResolver {
  readonly #flags: FlagValues<typeof clusterFlags>;
  readonly #io: Io;
  readonly #session: Session;
  readonly #listTimeout: number | undefined;
  readonly #fleetsByNamespace = new Map<string | undefined, Promise<Fleet>>();

  constructor(flags: FlagValues<typeof clusterFlags>, io: Io, session: Session, listTimeout?: number) {
    this.#flags = flags;
    this.#io = io;
    this.#session = session;
    this.#listTimeout = listTimeout;
  }

  /** Searches the namespace of `-n`. Without it: the kubeconfig's, then that in `argument`, then all. */
  async search<T>(argument: string, lookup: NameLookup<T>): Promise<T> {
    const { defaultNamespace } = await this.#session.getKubeClients();
    const namespaces = this.#flags.namespace
      ? [defaultNamespace]
      : this.#listScopes([defaultNamespace, ...listImpliedNamespaces(argument)]);
    return this.#searchNamespaces(namespaces, (fleet) => lookup(fleet, defaultNamespace));
  }

  /** As `search`, but the namespace in `clusterName` comes first, since a cluster's name has no other reading. */
  async findCluster(clusterName: string): Promise<{ fleet: Fleet; object: SourceObject }> {
    const { defaultNamespace } = await this.#session.getKubeClients();
    const namespaces = this.#flags.namespace
      ? [defaultNamespace]
      : this.#listScopes([listImpliedNamespaces(clusterName)[0] ?? defaultNamespace]);
    return this.#searchNamespaces(namespaces, (fleet) => ({
      fleet,
      object: findCluster(fleet, defaultNamespace, clusterName),
    }));
  }

  /** Reads the tasks of that cluster only. */
  async openCluster(clusterName: string): Promise<ResolvedCluster> {
    const { fleet, object } = await this.findCluster(clusterName);
    return readResolvedCluster(fleet, object, this.#io.signal);
  }

  /**
   * Resolves `--from`. A bare name is in the namespace of `target`, and `-n` does not confine any other. The result
   * has an object only if that is in the namespace of `target`, since no reference may cross namespaces.
   */
  async findSource(sourceName: string, target: ResolvedCluster): Promise<ClusterMatch> {
    const id = clusterIdType.parse(sourceName);
    if (id.ok) return { clusterId: id.value };
    const { namespace = '' } = target.object.metadata;
    const scopes = this.#listScopes([namespace, ...listImpliedNamespaces(sourceName)]);
    const { object, clusterId } = await this.#searchNamespaces(scopes, (fleet) =>
      requireClusterMatch(fleet, namespace, sourceName),
    );
    if (object?.metadata.namespace === namespace) return { object, clusterId };
    return { clusterId: requireClusterId({ clusterId }, sourceName) };
  }

  /** Adds undefined, for all namespaces. If the daemon watches one namespace, no other can have a match. */
  #listScopes(namespaces: readonly string[]): (string | undefined)[] {
    const watchNamespace = this.#flags['watch-namespace'];
    return watchNamespace ? [watchNamespace] : [...new Set(namespaces), undefined];
  }

  #loadFleet(namespace: string | undefined): Promise<Fleet> {
    return this.#fleetsByNamespace.getOrInsertComputed(namespace, () =>
      loadFleetFromFlags(this.#flags, this.#io, this.#session, { namespace }, this.#listTimeout),
    );
  }

  /** A namespace that the user may not list is skipped, and reported only if no other has part of the name. */
  async #searchNamespaces<T>(
    namespaces: readonly (string | undefined)[],
    lookup: (fleet: Fleet) => T | Promise<T>,
  ): Promise<T> {
    let closest: { error: unknown; rank: number } | undefined;
    for (const namespace of namespaces) {
      try {
        return await lookup(await this.#loadFleet(namespace));
      } catch (error) {
        if (!(error instanceof NameNotFoundError) && !isForbidden(error)) throw error;
        const rank = error instanceof NameNotFoundError ? error.matchRank : 0;
        if (!closest || rank > closest.rank) closest = { error, rank };
      }
    }
    throw closest?.error;
  }
}
