import test from 'ava';
import { daemonFlags } from '../../src/cmd/daemon/command.ts';
import { clientFlags, clientOptionGroups } from '../../src/cmd/options/client.ts';
import { CONTROLLERS } from '../../src/cmd/options/plan.ts';
import { writeTempFile } from '../helpers/temp-directory.ts';
import { dryRun } from './io.ts';

test('a flag beats our variable, which beats the original one, which beats the file', async (t) => {
  const config = ['--config', writeTempFile(t, 'qps: 4\n')];
  const original = { SCYLLA_OPERATOR_QPS: '3' };
  const both = { ...original, MANAGER_CONTROLLER_QPS: '2' };
  t.is((await dryRun([...config, '--qps=1'], both)).flags.qps, 1);
  t.is((await dryRun(config, both)).flags.qps, 2);
  t.is((await dryRun(config, { ...original, MANAGER_CONTROLLER_QPS: '' })).flags.qps, 3);
  t.is((await dryRun([], { MANAGER_CONTROLLER_CONFIG: config[1] })).flags.qps, 4);
  t.is((await dryRun([])).flags.qps, undefined);
});

test('every default can be written in a variable and in the file', async (t) => {
  const defaults = Object.entries(daemonFlags).filter(([, flag]) => flag.default !== undefined);
  const file = writeTempFile(
    t,
    JSON.stringify(Object.fromEntries(defaults.map(([name, flag]) => [name, flag.default]))),
  );
  const env = Object.fromEntries(
    defaults.map(([name, flag]) => [
      `MANAGER_CONTROLLER_${name.toUpperCase().replaceAll('-', '_')}`,
      flag.default,
    ]),
  );
  for (const { ran } of [await dryRun([], { MANAGER_CONTROLLER_CONFIG: file }), await dryRun([], env)]) {
    t.deepEqual(
      Object.keys(ran.flagSources).filter((name) => name !== 'config'),
      defaults.map(([name]) => name),
    );
  }
});

test("the original's command line and variables work", async (t) => {
  const { flags } = await dryRun(
    `manager-controller stray --v=2 --qps 0.5 --burst=3 --kubeconfig= --namespace 123
     --leader-election-lease-duration=1m30s --feature-gates=AllBeta=false,AutomaticTLSCertificates=true`.split(
      /\s+/,
    ),
    { SCYLLA_OPERATOR_CONCURRENT_SYNCS: '9', SCYLLA_OPERATOR_LEADER_ELECTION_RETRY_PERIOD: '500ms' },
  );
  t.like(flags, {
    loglevel: 2,
    qps: 0.5,
    burst: 3,
    kubeconfig: undefined,
    namespace: '123',
    'concurrent-syncs': 9,
    'leader-election-lease-duration': 90_000,
    'leader-election-retry-period': 500,
  });
  t.is((await dryRun([], { SCYLLA_OPERATOR_V: '4', SCYLLA_OPERATOR_LOGLEVEL: '2' })).flags.loglevel, 4);
});

test('a switch is never misread', async (t) => {
  const on = ['--leader-elect', '--leader-elect=1', '--leader-elect=True', '--no-leader-elect=false'];
  const off = ['--no-leader-elect', '--leader-elect=false', '--leader-elect=F', '--no-leader-elect=true'];
  for (const arg of [...on, ...off]) t.is((await dryRun([arg])).flags['leader-elect'], on.includes(arg), arg);
  t.false((await dryRun([], { MANAGER_CONTROLLER_NO_LEADER_ELECT: '1' })).flags['leader-elect']);
  t.false((await dryRun(['--config', writeTempFile(t, 'no-leader-elect: yes')])).flags['leader-elect']);
  t.is(
    (await dryRun(['--leader-elect=ture'])).stderr,
    'Error: --leader-elect: "ture" must be true or false\n',
  );
});

test('a flag that is given two values is refused, without its credentials', async (t) => {
  for (const [line, conflict] of [
    [
      '--manager-url=http://me:hunter2@127.0.0.1:1 --manager-url http://127.0.0.1:2',
      /--manager-url .*\*@127.0.0.1:1" and ".*:2"/,
    ],
    ['--loglevel 1 --v=2', /--loglevel .*"1" and "2"/],
    ['-d --no-debug', /--debug .*"true" and "false"/],
  ]) {
    const { code, stderr } = await dryRun(line.split(' '));
    t.is(code, 1);
    t.regex(stderr, conflict);
  }
});

test('a flag may repeat its value, and lists add up', async (t) => {
  const { flags } = await dryRun(
    '--qps 2 --qps=2 -d --debug=1 --controllers * --controllers -orphans'.split(' '),
  );
  t.like(flags, { qps: 2, debug: true });
  t.deepEqual([flags.controllers.has('orphans'), flags.controllers.size], [false, CONTROLLERS.length - 1]);
});

test('variables that Kubernetes sets for Services are ignored in silence', async (t) => {
  const env = { SCYLLA_OPERATOR_IMAGE: 'x' };
  const services = ['', '_WEBHOOK', '_METRICS'].map((name) => `MANAGER_CONTROLLER${name}`);
  for (const service of [...services, 'SCYLLA_OPERATOR_WEBHOOK']) {
    for (const suffix of [
      'PORT',
      'SERVICE_HOST',
      'SERVICE_PORT',
      'SERVICE_PORT_HTTPS',
      'PORT_443_TCP_ADDR',
    ]) {
      env[`${service}_${suffix}`] = 'tcp://10.0.0.1:443';
    }
  }
  const { ran } = await dryRun([], env);
  t.deepEqual([ran.flagSources, ran.warnings], [{}, []]);
});

test('a near miss of a variable gets a warning and has no effect', async (t) => {
  const { ran } = await dryRun([], { MANAGER_CONTROLLER_POL_INTERVAL: '1s', SCYLLA_OPERATOR_SHARD: 'a' });
  t.deepEqual(ran.flagSources, {});
  t.deepEqual(ran.warnings, [
    'MANAGER_CONTROLLER_POL_INTERVAL is ignored; did you mean MANAGER_CONTROLLER_POLL_INTERVAL?',
    'SCYLLA_OPERATOR_SHARD is ignored; did you mean MANAGER_CONTROLLER_SHARD?',
  ]);
});

test('every problem is reported at once, with its source', async (t) => {
  const file = writeTempFile(t, '# ours\npollInterval: 1m\nlog-format: jsno\n');
  const { code, stderr, ran } = await dryRun(['--config', file, '--sharrd=a', '--secret-store-dir=/s'], {
    SCYLLA_OPERATOR_QPS: 'fast',
  });
  t.deepEqual([code, ran], [1, undefined]);
  t.deepEqual(stderr.replaceAll(file, 'F').trimEnd().split('\n'), [
    'Error: unknown flag --sharrd; did you mean --shard?',
    'Error: F:2: unknown key "pollInterval"; did you mean poll-interval?',
    'Error: SCYLLA_OPERATOR_QPS: "fast" must be a number, such as 50 or 0.5',
    'Error: F:3: log-format: "jsno" must be one of text, json; did you mean json?',
    'Error: --secret-store-dir needs --feature-gates ExternalSecretStores=true',
  ]);
});

test('a config file is read as people save it', async (t) => {
  const yaml = `\ufeff---\r\nshard: 010 # eu\r\nsync-timeout: &t 90s\r\npoll-interval: *t\r\nnamespace: ~\r
controllers: ['*', -orphans]\r\nfeature-gates: {ExternalSecretStores: true}\r\n---\r\n`;
  const json = `{\n\t"shard": "010", "poll-interval": "90s", "namespace": null, "controllers": "*, -orphans",
\t"feature-gates": "ExternalSecretStores=true"}`;
  for (const content of [yaml, json]) {
    const { flags, stderr } = await dryRun(['--config', writeTempFile(t, content)]);
    t.is(stderr, '');
    t.like(flags, {
      shard: '010',
      'poll-interval': 90_000,
      namespace: undefined,
      'feature-gates': { externalSecretStores: true },
    });
    t.is(flags.controllers.size, CONTROLLERS.length - 1);
  }
});

for (const [content, message] of [
  ['qps: 1\nqps: 2', /:2: qps: already set by .*:1: qps/],
  ['- qps', /:1: must be a map/],
  ['qps: [1]', /:1: qps: must be a single value/],
  ['qps: 1\n  burst: 2', /config.yaml:1: /],
  ['controllers: *,-orphans', /begins with .*\*.* in quotes/],
  ['selector: !legacy', /:1: .*begins with ! in quotes/],
  ['qps: 1\rburst: x\r', /:2: burst: "x" must be/],
  ['```yaml\nqps: 1\n```', /:1: .*remove the Markdown fence/],
  ['qps:\u00a01\nburst: 2', /:1: .*no-break/],
  ['poll-interval: 30', /"30" must be a duration with a unit/],
  ['config: other.yaml', /unknown key "config"/],
  [Buffer.from('\ufeffqps: 1', 'utf16le'), /cannot read the config file .*save it as UTF-8/],
]) {
  test(`the config file ${JSON.stringify(String(content))} is refused`, async (t) => {
    t.regex((await dryRun(['--config', writeTempFile(t, content)])).stderr, message);
  });
}

test('URL credentials appear in no message and no logged flag', async (t) => {
  const { ran } = await dryRun(['--manager-url', 'https://me:hunter2@manager/api/v1']);
  t.is(ran.flagSources['manager-url'].text, 'https://***@manager/api/v1');
  for (const url of [
    'me:hunter2@m',
    'http://me:a/b@hunter2@m',
    'http://m/?key=hunter2',
    'http://me:hunter2?@m',
  ]) {
    for (const argv of [['--manager-url', url], [url]]) {
      const { code, stderr } = await dryRun(argv);
      t.deepEqual([code, stderr.includes('hunter2')], [1, false], stderr);
    }
  }
});

test("a subcommand shares the daemon's settings, but -n is its own", async (t) => {
  const look = { name: 'look', summary: '', flags: clientFlags, optionGroups: clientOptionGroups };
  const env = { MANAGER_CONTROLLER_CONFIG: writeTempFile(t, 'namespace: ops\nshard: eu\npoll-interval: 5s') };
  const { ran } = await dryRun(['look'], env, [look]);
  t.like(ran.flags, { namespace: undefined, 'controller-namespace': 'ops', shard: 'eu' });
  t.is(ran.flagSources['manager-url'], undefined);
  for (const argv of [
    ['look', '-nprod'],
    ['-n', 'prod', 'look'],
    ['--debug', 'look', '-n=prod'],
  ]) {
    t.like((await dryRun(argv, {}, [look])).ran, {
      name: 'look',
      flags: { namespace: 'prod', 'controller-namespace': 'scylla-manager' },
    });
  }
});
