import { FakeClock } from '../../sandbox/fake-clock.ts';
import { MemoryKube } from '../../sandbox/memory-kube/memory-kube.ts';
import { createClientset } from '../../src/clientset/clientset.ts';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { InformerFactory } from '../../src/informers/factory.ts';
import { createCapturedLog } from '../helpers/log.ts';
import { buildResponse } from '../helpers/responses.ts';

export const buildErrorEvent = (code) =>
  buildResponse(200, { type: 'ERROR', object: { kind: 'Status', code } });
export const buildListPage = (metadata, ...names) =>
  buildResponse(200, {
    metadata,
    items: names.map((name) => ({ metadata: { namespace: 'ns', name, uid: name, resourceVersion: 'x' } })),
  });

export function createRecordingHandler(events) {
  return {
    add: (object) => events.push(`add ${object.metadata.name}`),
    update: (_old, object) => events.push(`update ${object.metadata.name}`),
    delete: (object) => events.push(`delete ${object.metadata.name}`),
  };
}

/**
 * Creates a ConfigMap informer on the real clientset. `script.list` and `script.watch` contain one function per
 * upcoming request, which receives its signal and returns the response. If there is none, or it returns undefined, the
 * in-memory server responds.
 */
export function createInformerHarness(
  t,
  { random = () => 0, resyncPeriod = 0, minWatchSeconds, ...request } = {},
) {
  const clock = new FakeClock();
  const kube = new MemoryKube({ clock });
  const { log, lines } = createCapturedLog(clock);
  const script = { list: [], watch: [] };
  const sent = { list: [], watch: [] };
  const transport = {
    async send(message, signal) {
      const query = Object.fromEntries(new URLSearchParams(message.path.split('?')[1]));
      const verb = query.watch ? 'watch' : 'list';
      sent[verb].push({ at: clock.monotonic(), query });
      return (await script[verb].shift()?.(signal)) ?? kube.createTransport().send(message, signal);
    },
  };
  const clientset = createClientset(transport, { qps: 1000, burst: 1000, clock });
  const factory = new InformerFactory({
    clientset,
    resyncPeriod,
    minWatchSeconds,
    clock,
    random,
    log,
    freeze: true,
  });
  const informer = factory.getInformer(CONFIG_MAPS, request);
  const events = [];
  informer.addHandler(createRecordingHandler(events));
  const controller = new AbortController();
  let running;
  const stop = () => {
    controller.abort();
    return running;
  };
  t.teardown(stop);
  return {
    ...{
      clock,
      kube,
      lines,
      script,
      sent,
      factory,
      informer,
      events,
      stop,
      signal: controller.signal,
    },
    put: (name, data = {}, metadata = {}) =>
      kube.put(CONFIG_MAPS, { metadata: { namespace: 'ns', name, ...metadata }, data }),
    remove: (name) => kube.remove(CONFIG_MAPS, 'ns', name),
    start() {
      running = factory.run(controller.signal);
      return clock.advance(0);
    },
  };
}
