/** The ScyllaDB clusters that Manager would contact. Every host name has one, healthy by default. */
import { hash } from 'node:crypto';
import type { Cluster } from './database.ts';
import { CqlSession } from './keyspaces.ts';
import { createInternalError, formatUuid, quote } from './wire.ts';

export interface HostState {
  down: boolean;
  token?: string;
  cql?: { readonly username: string; readonly password: string };
  datacenters: readonly string[];
  readonly downNodes: Set<number>;
  /** By node index, the error of an agent that may not use any bucket. */
  readonly bucketErrors: Map<number, string>;
  readonly session: CqlSession;
  /** The nodes' host IDs are derived from this. */
  databaseId: string;
}

export interface ScyllaNode {
  readonly dc: string;
  readonly address: string;
  readonly down: boolean;
  readonly bucketError: string | undefined;
}

const NODE_COUNT = 3;
const createHealthyHost = (databaseId: string): HostState => ({
  databaseId,
  down: false,
  datacenters: ['dc1', 'dc2'],
  downNodes: new Set(),
  bucketErrors: new Map(),
  session: new CqlSession(),
});

export function formatUnreachableError(port: number): string {
  const advice = `make sure the IP is correct and access to port ${port || 10001} is unblocked`;
  return `discover cluster hosts: unable to connect to any of cluster's known hosts - ${advice}`;
}

export class NodeRegistry {
  readonly #hosts = new Map<string, HostState>();
  readonly #defaultHost = createHealthyHost('');

  /** Returns the mutable state of `host`, creating it if necessary. */
  getHost(host: string): HostState {
    return this.#hosts.getOrInsertComputed(host, createHealthyHost);
  }

  /** Makes `alias` another name for the database at `host`. */
  addAlias(alias: string, host: string): void {
    this.#hosts.set(alias, this.getHost(host));
  }

  /** Returns the host ID of the node with the zero-based `index`. It depends only on the database. */
  getHostId({ knownHost }: Cluster, index: number): string {
    return formatUuid(hash('sha1', `${this.#hosts.get(knownHost)?.databaseId ?? knownHost} ${index}`));
  }

  isReachable(host: string, token: string): boolean {
    const hostState = this.#hosts.get(host) ?? this.#defaultHost;
    return host !== '' && !hostState.down && (hostState.token ?? token) === token;
  }

  /** Returns the error message if Manager cannot connect to `cluster`. */
  getConnectionError(cluster: Cluster): string | undefined {
    return this.isReachable(cluster.knownHost, cluster.authToken)
      ? undefined
      : `get client: ${formatUnreachableError(cluster.port)}`;
  }

  acceptsCql(cluster: Cluster): boolean {
    const expected = this.#getClusterHost(cluster).cql;
    const actual = cluster.credentials.cql;
    return !expected || (expected.username === actual?.username && expected.password === actual.password);
  }

  /** Returns the session of the database at the cluster's host. */
  getCqlSession(cluster: Cluster): CqlSession {
    return this.getHost(cluster.knownHost).session;
  }

  getDatacenters(cluster: Cluster): readonly string[] {
    return this.#getClusterHost(cluster).datacenters;
  }

  list(cluster: Cluster): ScyllaNode[] {
    const { datacenters, down, downNodes, bucketErrors } = this.#getClusterHost(cluster);
    return Array.from({ length: Math.max(NODE_COUNT, datacenters.length) }, (_, i) => ({
      dc: datacenters[i % datacenters.length] ?? '',
      address: `192.0.2.${i + 1}`,
      down: down || downNodes.has(i),
      bucketError: bucketErrors.get(i),
    }));
  }

  /** The body of `GET C/status`. */
  getStatus(cluster: Cluster, version: string): object[] {
    const hostState = this.#getClusterHost(cluster);
    if (!hostState.down && this.getConnectionError(cluster)) {
      throw createInternalError(
        `get cluster ${quote(cluster.id)} status: status: agent [HTTP 401] unauthorized`,
      );
    }
    return this.list(cluster).map(({ dc, address, down }, i) => {
      // Manager does not ping a node that its peers report as down.
      const rest = hostState.down ? 'DOWN' : down ? '' : 'UP';
      const cql = rest === 'UP' && !this.acceptsCql(cluster) ? 'UNAUTHORIZED' : rest;
      const cause = hostState.down ? `dial tcp ${address}: connect: connection refused` : '';
      return {
        dc,
        host_id: this.getHostId(cluster, i),
        host: address,
        status: down ? 'DN' : 'UN',
        ssl: false,
        alternator_status: '',
        alternator_rtt_ms: 0,
        alternator_cause: '',
        cql_status: cql,
        cql_rtt_ms: down ? 0 : 1,
        cql_cause: cql === 'UNAUTHORIZED' ? 'unauthorised' : cause,
        rest_status: rest,
        rest_rtt_ms: down ? 0 : 1,
        rest_cause: cause,
        total_ram: down ? 0 : 2 ** 33,
        uptime: down ? 0 : 86400,
        cpu_count: down ? 0 : 2,
        scylla_version: down ? '' : '2025.1.0',
        agent_version: down ? '' : version,
      };
    });
  }

  #getClusterHost(cluster: Cluster): HostState {
    return this.#hosts.get(cluster.knownHost) ?? this.#defaultHost;
  }
}
