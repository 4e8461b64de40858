/** Single syncs of scylla-operator's controllers, for a test that needs them in an order of its own. */
import { OperatorManagerSync } from '../../sandbox/operator/manager-sync.ts';
import { buildTaskFields, REGISTRATIONS } from '../../sandbox/operator/operator.ts';

export class Operator {
  #sync;
  #name;
  #host;

  /** Installs it, for the ScyllaCluster of that name in `db`. */
  constructor(world, cluster = 'prod') {
    this.#sync = new OperatorManagerSync(world.manager);
    this.#name = `db/${cluster}`;
    this.#host = `${cluster}-client.db.svc`;
    world.kube.setServed(REGISTRATIONS, true);
  }

  /** Returns `created`, `updated`, `unchanged` or `failed`. */
  register(token = 'token-of-prod') {
    return this.#sync.syncCluster({
      uid: 'uid-of-the-registration',
      name: this.#name,
      host: this.#host,
      token,
    }).outcome;
  }

  /** For an entry, or else a hand-written ScyllaDBManagerTask. Returns what `register` does, or `refused`. */
  declareBackup({ name, cron, location, retention = 3 }, { isEntry = true } = {}) {
    const object = { uid: `uid-of-${name}`, type: 'backup', name, isEntry };
    const fields = buildTaskFields('backup', name, { cron, location, retention });
    return this.#sync.syncTask(this.#findCluster(), object, fields).outcome;
  }

  removeBackup(name) {
    this.#sync.deleteTask(this.#findCluster(), { type: 'backup', name });
  }

  #findCluster() {
    return this.#sync.findCluster({ name: this.#name });
  }
}
