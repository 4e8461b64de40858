/** `/metrics`, and the series about the process. The Prometheus client's defaults would wake it 100 times a second. */
import { Counter, Gauge, type Registry } from '@prometheus-io/client';
import { type Clock, type Runnable, sleep } from '../util/clock.ts';
import { VERSION } from '../util/version.ts';
import type { HttpResponse, RouteTable } from './http-server.ts';

/** Timer wakeups are nearly all of an idle daemon's CPU use. A stall is underreported by up to this interval. */
const SAMPLE_INTERVAL_MS = 500;

export function createMetricsRoutes(registry: Registry): RouteTable {
  const scrape = async (): Promise<HttpResponse> => ({
    status: 200,
    body: await registry.metrics(),
    contentType: registry.contentType,
  });
  return new Map([['/metrics', scrape]]);
}

function registerSampledGauge(registry: Registry, name: string, help: string, read: () => number): void {
  new Gauge({
    name,
    help,
    registers: [registry],
    collect() {
      this.set(read());
    },
  });
}

export function registerLeaderGauge(registry: Registry, isLeader: () => boolean): void {
  const help = '1 on the leader, 0 on a standby.';
  registerSampledGauge(registry, 'manager_controller_leader', help, () => Number(isLeader()));
}

export function registerProcessMetrics(registry: Registry): void {
  new Gauge({
    name: 'manager_controller_build_info',
    help: 'Always 1. The label gives the version.',
    labelNames: ['version'],
    registers: [registry],
  }).set({ version: VERSION }, 1);
  new Counter({
    name: 'process_cpu_seconds_total',
    help: 'User and system CPU time used.',
    registers: [registry],
    collect() {
      const { user, system } = process.cpuUsage();
      this.reset();
      this.inc((user + system) / 1e6);
    },
  });
  registerSampledGauge(
    registry,
    'process_start_time_seconds',
    'When the process started.',
    () => performance.timeOrigin / 1000,
  );
  registerSampledGauge(registry, 'process_resident_memory_bytes', 'Resident memory.', () =>
    process.memoryUsage.rss(),
  );
  registerSampledGauge(
    registry,
    'nodejs_heap_size_used_bytes',
    'Heap in use.',
    () => process.memoryUsage().heapUsed,
  );
  registerSampledGauge(
    registry,
    'nodejs_heap_size_total_bytes',
    'Heap allocated.',
    () => process.memoryUsage().heapTotal,
  );
}

/** Measures how late a timer fires, as the Lease's renewal would. */
export function createEventLoopMonitor(registry: Registry, clock: Clock): Runnable {
  let maxDelay = 0;
  let due = Infinity;
  const recordDelay = (): number => (maxDelay = Math.max(maxDelay, clock.monotonic() - due));
  registerSampledGauge(
    registry,
    'manager_controller_event_loop_delay_seconds',
    'Maximum event loop delay since the last scrape.',
    () => {
      // A scrape that waited out a stall may run before the timer does.
      const seconds = recordDelay() / 1000;
      maxDelay = 0;
      due = Math.max(due, clock.monotonic());
      return seconds;
    },
  );
  return async (signal) => {
    do {
      recordDelay();
      due = clock.monotonic() + SAMPLE_INTERVAL_MS;
    } while (await sleep(clock, SAMPLE_INTERVAL_MS, signal));
    due = Infinity;
  };
}
