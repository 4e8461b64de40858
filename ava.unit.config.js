import all from './ava.config.js';

/** The tests that need no build, no server and no whole daemon. */
export default {
  ...all,
  files: [
    'test/{api,backup,informers,leaderelection,schedule,tasktypes,util,workqueue}/*.test.ts',
    'test/planner/*.test.ts',
    'test/kinds/validation.test.ts',
    'test/managerclient/requests.test.ts',
  ],
};
