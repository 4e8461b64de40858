/** Runs the scenario for each seed that it receives, and posts the result. */
import { parentPort } from 'node:worker_threads';
import { simulateSeed } from './scenario.ts';

parentPort?.on('message', (seed: number) => {
  void simulateSeed(seed).then((result) => parentPort?.postMessage(result));
});
