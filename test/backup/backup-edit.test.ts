import test from 'ava';
import { getBackupEditWarnings } from '../../src/backup/edit-warnings.ts';
import { DAY } from '../../src/util/time.ts';

const buildBackup = ({ cron = '0 2 * * *', interval = 0, window = [], ...properties }) => ({
  timing: { cron, interval, window },
  properties: { location: ['s3:a'], retention: 14, ...properties },
});
const getWarnings = (before, after) => getBackupEditWarnings(buildBackup(before), buildBackup(after));

for (const [before, after, warning] of [
  [{}, { retention: 7 }, /from 14 snapshots to 7 snapshots/],
  [{}, { cron: '0 2 * * * *' }, /cover 14h instead of 14d/],
  [{}, { cron: '0 2,14 * * *', retention: 20 }, /cover 10d instead of 14d/],
  [{}, { cron: '', interval: DAY / 2 }, /cover 7d instead of 14d/],
  [{}, { cron: '* 2 1 1 *' }, /cover 14m instead of 14d/],
  [{ cron: '0 2 * * 1-5', retention: 3 }, { retention: 3 }, /cover 3d instead of 5d/],
  [{ retention: 1000 }, { cron: '@hourly', retention: 1000 }, /cover 42d instead of 1000d/],
  [{ retention_days: 7 }, { cron: '@hourly', retention_days: 7 }, /instead of 7d/],
  [{ cron: '@hourly', window: ['Sat-1:00', 'Sat-2:00'] }, { cron: '@hourly' }, /more often/],
  [{ cron: '' }, {}, /instead of any length of time/],
  [{}, { cron: '' }, /loses its schedule/],
  [{}, { purge_only: true }, /only purge/],
  [{}, { skip_schema: true }, /the schema/],
  [{}, { keyspace: ['app'] }, /keyspaces/],
  [{ keyspace: ['app', 'logs'] }, { keyspace: ['app'] }, /keyspaces/],
  [{ keyspace: ['app'] }, { keyspace: ['app.users'] }, /keyspaces/],
  [{ keyspace: ['app*'] }, { keyspace: ['app*', '!*_tmp'] }, /keyspaces/],
  [{ keyspace: ['app'] }, { keyspace: ['app', '!*.cache'] }, /keyspaces/],
  [{ keyspace: ['!app.cache', 'app'] }, { keyspace: ['app', '!app.cache'] }, /keyspaces/],
  [{ keyspace: ['app1'] }, { keyspace: ['app1', '!app[12]'] }, /keyspaces/],
  [{ dc: ['eu-*'] }, { dc: ['eu-west'] }, /datacenters/],
  [{}, { location: ['s3:b'] }, /from "s3:a" to "s3:b"/],
  [{}, { location: ['s3:a', 'eu:gcs:b'] }, /from "s3:a" to "gcs:b"/],
]) {
  test(`${JSON.stringify(before)} to ${JSON.stringify(after)} gets one warning`, (t) => {
    const found = getWarnings(before, after);
    t.is(found.length, 1);
    t.regex(found[0], warning);
  });
}

for (const [before, after] of [
  [{}, { cron: 'CRON_TZ=Europe/Warsaw 30 4 * * *' }],
  [{}, { cron: '', interval: DAY }],
  [{}, { cron: '@weekly' }],
  [{}, { cron: '0 2,14 * * *', retention: 28 }],
  [{}, { cron: 'nonsense' }],
  [{ cron: '0 2 * * 1-5' }, { cron: '0 2 * * 2-6' }],
  [
    { cron: '@monthly', retention: 1 },
    { cron: '', interval: 30 * DAY, retention: 1 },
  ],
  [
    { retention: 0, retention_days: 30 },
    { cron: '@hourly', retention: 0, retention_days: 30 },
  ],
  [
    { retention: 1000, retention_days: 7 },
    { cron: '@hourly', retention: 1000, retention_days: 7 },
  ],
  [{}, { keyspace: ['*'], dc: [] }],
  [{ keyspace: ['app'] }, {}],
  [{ keyspace: ['app', 'logs'] }, { keyspace: ['logs', 'app.*'] }],
  [{ keyspace: ['app.users'] }, { keyspace: ['a*'] }],
  [{ keyspace: ['app'] }, { keyspace: ['app', 'logs', '!logs.tmp'] }],
  [{ keyspace: ['*', '!tmp'] }, { keyspace: ['*'] }],
  [{ location: ['eu:s3:a'] }, { location: ['s3:a'] }],
  [{ location: ['eu:s3:a'] }, { location: ['eu:s3:a', 'us:s3:b'] }],
]) {
  test(`${JSON.stringify(before)} to ${JSON.stringify(after)} is harmless`, (t) => {
    t.deepEqual(getWarnings(before, after), []);
  });
}
