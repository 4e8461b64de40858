/** Manual sctool operations on the Manager simulator. As with `sctool -c`, `cluster` is a name or an ID. */
export class Sctool {
  #manager;

  constructor(manager) {
    this.#manager = manager;
  }

  listClusters() {
    return this.#manager.call('GET', '/clusters');
  }

  /** As Manager lists it, or undefined. */
  getCluster(cluster) {
    return this.listClusters().find(({ id, name }) => id === cluster || name === cluster);
  }

  /** As Manager lists them, without its health checks. */
  listTasks(cluster) {
    const tasks = this.#manager.call('GET', `${this.getClusterPath(cluster)}/tasks?all=true`) ?? [];
    return tasks.filter(({ type }) => type !== 'healthcheck');
  }

  getTask(cluster, name) {
    return this.listTasks(cluster).find((item) => item.name === name);
  }

  /** Such as `backup on, repair off`, or `deregistered`. */
  summarizeTasks(cluster) {
    if (!this.getCluster(cluster)) return 'deregistered';
    const tasks = this.listTasks(cluster).map(({ name, enabled }) => `${name} ${enabled ? 'on' : 'off'}`);
    return tasks.sort().join(', ');
  }

  /** How many clusters have an enabled task. */
  countActiveClusters() {
    return this.listClusters().filter(({ id }) => this.listTasks(id).some(({ enabled }) => enabled)).length;
  }

  getClusterPath(cluster) {
    const found = this.getCluster(cluster);
    if (!found) throw new Error(`Manager has no cluster ${cluster}`);
    return `/cluster/${found.id}`;
  }

  /** `task` is a name, or anything with a task's `type` and `id`. */
  getTaskPath(cluster, task) {
    const { type, id } = typeof task === 'string' ? this.getTask(cluster, task) : task;
    return `${this.getClusterPath(cluster)}/task/${type}/${id}`;
  }

  /** Returns its ID. */
  addCluster(name, fields = {}) {
    const defaults = { host: '192.0.2.10', auth_token: 'hand-made-token', without_repair: true };
    return this.#manager.call('POST', '/clusters', { name, ...defaults, ...fields });
  }

  /** A backup at 1:00, unless `fields` says otherwise. Returns its ID. */
  addTask(cluster, name, fields = {}) {
    return this.#manager.call('POST', `${this.getClusterPath(cluster)}/tasks`, {
      type: 'backup',
      name,
      enabled: true,
      schedule: { cron: '0 1 * * *' },
      properties: { location: ['s3:old'] },
      ...fields,
    });
  }

  editCluster(cluster, change) {
    this.#edit(this.getClusterPath(cluster), change);
  }

  editTask(cluster, task, change) {
    this.#edit(this.getTaskPath(cluster, task), change);
  }

  #edit(path, change) {
    const body = this.#manager.call('GET', path);
    change(body);
    this.#manager.call('PUT', path, body);
  }
}
