import { Counter, Histogram, type Registry } from '@prometheus-io/client';
import type { RequestSample } from './sender.ts';

export function createRequestMetrics(registry: Registry): (sample: RequestSample) => void {
  const requests = new Counter({
    name: 'manager_controller_manager_requests_total',
    help: 'Requests to Scylla Manager, by HTTP status, or "error" when there was no reply.',
    labelNames: ['method', 'route', 'code'],
    registers: [registry],
  });
  const durations = new Histogram({
    name: 'manager_controller_manager_request_duration_seconds',
    help: 'How long Scylla Manager took to respond.',
    labelNames: ['method', 'route'],
    buckets: [0.005, 0.025, 0.1, 0.5, 2.5, 15, 60],
    registers: [registry],
  });
  return ({ method, route, code, ms }) => {
    requests.inc({ method, route, code });
    durations.observe({ method, route }, ms / 1000);
  };
}
