/** Runs the restore scenario for each seed that it receives, and posts the result. */
import { parentPort } from 'node:worker_threads';
import { simulateRestores } from './scenario.ts';

parentPort?.on('message', (seed: number) => {
  void simulateRestores(seed).then((result) => parentPort?.postMessage(result));
});
