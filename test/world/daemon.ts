/** One daemon in process, wired to a world's clock and servers. It leads without a Lease. */
import { Registry } from '@prometheus-io/client';
import { PRELOADED_CONTROLLERS } from '../../sandbox/preloaded-controllers.ts';
import { getDefaultSettings } from '../../sandbox/settings.ts';
import { createDaemon } from '../../src/cmd/daemon/create-daemon.ts';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { createCapturedLog } from '../helpers/log.ts';

/** The daemon's own namespace. */
export const CONTROLLER_NAMESPACE = 'scylla-manager';
export const SETTINGS = getDefaultSettings(CONTROLLER_NAMESPACE);

export function startInProcessDaemon({ clock, kube, manager }, identity, settings, dependencies) {
  const { log, lines } = createCapturedLog(clock);
  const registry = new Registry();
  const abort = new AbortController();
  const daemon = createDaemon({
    kube: { local: { transport: kube.createTransport(), qps: 50, burst: 75 } },
    manager: { transport: manager.createTransport(), timeout: 15 * SECOND, writeTimeout: MINUTE },
    settings: { ...SETTINGS, ...settings },
    controllerDescriptors: PRELOADED_CONTROLLERS,
    election: undefined,
    identity,
    registry,
    clock,
    random: () => 0.5,
    log,
    ...dependencies,
  });
  const finished = daemon.run(abort.signal);
  return {
    settings,
    dependencies,
    daemon,
    /** What it has logged. */
    lines,
    finished,
    isStopped: () => abort.signal.aborted,
    /** The text of a scrape. */
    scrapeMetrics: () => registry.metrics(),
    /** The value of the first series whose labels include `labels`, if there is one. `name` is without our prefix. */
    async getMetric(name, labels = {}) {
      const { values } = await registry.getSingleMetric(`manager_controller_${name}`).get();
      return values.find((item) => Object.entries(labels).every(([key, value]) => item.labels[key] === value))
        ?.value;
    },
    async stop() {
      if (abort.signal.aborted) return;
      abort.abort(new Error('stopped'));
      await clock.advance(5 * SECOND);
      await finished;
    },
  };
}
