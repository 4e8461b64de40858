import { FakeClock } from '../../../sandbox/fake-clock.ts';
import { ManagerSimulator } from '../../../sandbox/manager/simulator.ts';

export const BUCKET = { location: ['s3:bucket'] };

/** A simulator with one cluster. The default start is a Thursday. */
export function setup({ start = '2026-01-01T00:00:00Z', ...options } = {}) {
  const clock = new FakeClock(start);
  const simulator = new ManagerSimulator({ clock, ...options });
  const cluster = { name: 'c', host: 'db.test', auth_token: 'token', without_repair: true };
  const clusterId = simulator.call('POST', '/clusters', cluster);
  const base = `/cluster/${clusterId}`;
  const starts = [];
  simulator.onRun(
    ({ status }) => status === 'RUNNING' && starts.push(new Date(clock.now()).toISOString().slice(5, 19)),
  );

  function add(schedule, properties = BUCKET, type = 'backup') {
    const body = { type, enabled: true, schedule, properties };
    const id = simulator.call('POST', `${base}/tasks`, body);
    const path = `${base}/task/${type}/${id}`;
    return {
      id,
      path,
      entry: () => simulator.call('GET', `${base}/tasks?all=true&task_id=${id}`)?.[0],
      put: (changes) => simulator.call('PUT', path, { ...body, ...changes }),
      performRandomAction: (action) => simulator.call('PUT', `${path}/${action}`),
      get: (suffix = '') => simulator.call('GET', path + suffix),
    };
  }
  return { clock, simulator, cluster, clusterId, base, starts, add };
}
