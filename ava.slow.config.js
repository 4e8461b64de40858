import config, { SLOW_TEST_FILES } from './ava.config.js';

export default { ...config, files: SLOW_TEST_FILES };
