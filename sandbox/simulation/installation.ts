/** One Kubernetes cluster: its users, the controller's replicas, and the oracles that check them. */
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { AlertOracle } from './alert-oracle.ts';
import type { SimulationContext } from './context.ts';
import { SHARDS } from './history.ts';
import type { NetworkState } from './network.ts';
import { Replica } from './replica.ts';
import type { RunOracle } from './run-oracle.ts';
import { SimulatedUsers } from './users.ts';
import { WriteOracle } from './write-oracle.ts';

export class Installation {
  readonly context: SimulationContext;
  readonly oracle: WriteOracle;
  readonly users: SimulatedUsers;
  readonly replicas: readonly Replica[];
  readonly alertOracle: AlertOracle;
  readonly networkState: NetworkState = {
    faultRate: 0,
    managerDown: false,
    kubeDown: false,
    stalledUntil: new Map(),
    emptyListFaults: new Map(),
  };

  constructor(context: SimulationContext, runOracle: RunOracle) {
    this.context = context;
    this.oracle = new WriteOracle(context, runOracle);
    this.users = new SimulatedUsers(context);
    const [east, west] = context.variants.has('shards') ? SHARDS : [];
    if (context.variants.has('skew') && !context.original)
      context.replicaSkew = context
        .createRng('clocks')
        .pick([0, 5 * SECOND, -20 * SECOND, 10 * MINUTE, -10 * MINUTE]);
    // Every replica costs time, so only the first shard of the first installation has a standby.
    const pods = [
      { name: context.original ? 'x' : 'a', shard: east, skew: 0 },
      ...(context.original ? [] : [{ name: 'b', shard: east, skew: context.replicaSkew }]),
      ...(west ? [{ name: context.original ? 'y' : 'c', shard: west, skew: 0 }] : []),
    ];
    this.replicas = pods.map((pod) => new Replica(context, pod, this.networkState, this.oracle));
    this.alertOracle = new AlertOracle(context, this.replicas);
  }

  start(): void {
    for (const replica of this.replicas) replica.start();
    this.alertOracle.start();
  }
}
