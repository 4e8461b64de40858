// Preloaded into the daemon. The test mounts nothing, so reads of the service account directory are redirected to
// TEST_SERVICE_ACCOUNT.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const MOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const { createReadStream } = fs;
fs.createReadStream = (path, options) =>
  createReadStream(
    typeof path === 'string' ? path.replace(MOUNT, process.env.TEST_SERVICE_ACCOUNT) : path,
    options,
  );
syncBuiltinESMExports();
