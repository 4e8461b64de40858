/** Runs the simulator as a process. Its URL is the only line on stdout. */
import { parseArgs } from 'node:util';
import { systemClock } from '../../src/util/clock.ts';
import { getErrorMessage } from '../../src/util/text.ts';
import { parseDuration } from '../../src/util/time.ts';
import { serveSimulator } from './server.ts';
import { ManagerSimulator } from './simulator.ts';

function parseDurationFlag(flag: string, text: string): number {
  const ms = /^\d+$/.test(text) ? Number(text) : parseDuration(text);
  if (ms === undefined || ms < 0)
    throw new Error(`${flag} takes milliseconds or a duration such as 2s, not "${text}"`);
  return ms;
}

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: {
      port: { type: 'string', default: '0' },
      latency: { type: 'string', default: '0' },
      version: { type: 'string' },
      'run-duration': { type: 'string', default: '2s' },
    },
  });
  const duration = values['run-duration'];
  const simulator = new ManagerSimulator({
    clock: systemClock,
    random: Math.random,
    version: values.version,
    runDuration: duration === 'Infinity' ? Infinity : parseDurationFlag('--run-duration', duration),
  });
  simulator.latency = parseDurationFlag('--latency', values.latency);
  if (!/^\d+$/.test(values.port)) throw new Error(`--port takes a number, not "${values.port}"`);
  const server = await serveSimulator(simulator, { port: Number(values.port) });
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => void server.close());
  console.log(server.url);
}

main().catch((error: unknown) => {
  console.error(getErrorMessage(error));
  process.exitCode = 1;
});
