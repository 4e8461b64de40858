import { availableParallelism } from 'node:os';

export const TEST_FILE_PATTERN = 'test/**/*.test.ts';

/** The mutation, packaging and benchmark checks, which `npm run test:slow` runs. */
export const SLOW_TEST_FILES = [
  'test/bench/smoke.test.ts',
  'test/deploy/apply.test.ts',
  'test/deploy/chart.test.ts',
  'test/deploy/values.test.ts',
  'test/e2e/packages.test.ts',
  'test/e2e/pod.test.ts',
  'test/sandbox/simulation/mutations.test.ts',
];

export default {
  files: [TEST_FILE_PATTERN, ...SLOW_TEST_FILES.map((file) => `!${file}`)],
  // Files that run a real API server and daemon are idle for over half of their time, and would leave cores unused.
  concurrency: 2 * availableParallelism(),
  extensions: ['ts'],
  // Threads are no faster, and the simulation's seed timeout counts the CPU time of its whole process.
  workerThreads: false,
  // Each test file loads hundreds of modules, so the result of type stripping and compilation is cached.
  environmentVariables: { NODE_COMPILE_CACHE: `${import.meta.dirname}/node_modules/.cache/node` },
  // Time without any test finishing. The first run may be installing a kube-apiserver.
  timeout: '10m',
};
