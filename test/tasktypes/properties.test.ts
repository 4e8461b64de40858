import test from 'ava';
import * as fc from 'fast-check';
import { validateObject } from '../../src/kinds/registry.ts';
import {
  buildRestoreProperties,
  fromProperties,
  getTaskSection,
  getVersionRequirements,
  toProperties,
} from '../../src/tasktypes/properties.ts';
import { buildRestore, buildTask } from '../world/builders.ts';
import { location } from '../world/fixtures.ts';

test('a section goes to Manager with its names and units, and nothing added', (t) => {
  const { type, values } = getTaskSection({
    backup: { location, retentionDays: 0, rateLimit: [100, 'dc1:5'], later: 1 },
  });
  t.deepEqual(toProperties(type, values), { location, retention_days: 0, rate_limit: ['100', 'dc1:5'] });
  t.deepEqual(toProperties('repair', { smallTableThreshold: '1 KiB', failFast: false }), {
    small_table_threshold: 1024,
    fail_fast: false,
  });
  t.like(getTaskSection({ validateBackup: { location } }), {
    type: 'validate_backup',
    field: 'validateBackup',
  });
});

test('the schema step of a restore leaves out what Manager refuses for it', (t) => {
  const { spec } = buildRestore({ keyspace: ['app'], method: 'native', dcMapping: { a: 'b' } });
  const shared = { location, snapshot_tag: spec.snapshotTag, dc_mapping: { a: 'b' } };
  t.deepEqual(buildRestoreProperties(spec, 'Schema'), { ...shared, restore_schema: true });
  t.deepEqual(buildRestoreProperties(spec, 'Tables'), {
    ...shared,
    keyspace: ['app'],
    method: 'native',
    restore_tables: true,
  });
});

test("Manager's properties become a valid spec that gives them back", async (t) => {
  const shared = {
    keyspace: fc.array(fc.stringMatching(/^[\w*]{1,8}(\.[\w*]{1,8})?$/)),
    continue: fc.boolean(),
    from_the_future: fc.jsonValue(),
  };
  const backup = {
    location: fc.constant(location),
    retention: fc.nat(),
    method: fc.constantFrom('', 'auto'),
  };
  const repair = {
    intensity: fc.double({ noNaN: true, noDefaultInfinity: true }),
    small_table_threshold: fc.oneof(fc.integer(), fc.constant(2 ** 60)),
    host: fc.oneof(fc.constant(''), fc.ipV4(), fc.ipV6()),
  };
  const limits = { rate_limit: fc.array(fc.constantFrom('0', '007', 'dc1:5')) };
  const tasks = fc.oneof(
    fc.tuple(
      fc.constant('backup'),
      fc.record({ ...shared, ...backup, ...limits }, { requiredKeys: ['location'] }),
    ),
    fc.tuple(fc.constant('repair'), fc.record({ ...shared, ...repair }, { requiredKeys: [] })),
  );
  const property = fc.property(tasks, ([type, wire]) => {
    const { values, extra } = fromProperties(type, wire);
    t.deepEqual(
      validateObject(buildTask({ [type]: values, extraProperties: extra }), { strict: true }).errors,
      [],
    );
    t.deepEqual({ ...extra, ...toProperties(type, values) }, { ...wire });
  });
  await fc.assert(property, { seed: 1 });
});

test('a null property is an absent one', (t) => {
  t.deepEqual(fromProperties('repair', { dc: null }), { values: {}, extra: {} });
});

test('the version that a field needs may depend on its value', (t) => {
  t.deepEqual(getVersionRequirements('backup', { location, retention: 3 }), []);
  t.deepEqual(
    getVersionRequirements('backup', {
      location: ['a:localstorage:b'],
      method: 'auto',
      retentionLockMode: 'locked',
    }),
    [
      { field: 'location', since: '3.10.0' },
      { field: 'method', since: '3.6.0' },
      { field: 'retentionLockMode', since: '3.11.0' },
    ],
  );
  t.is(getVersionRequirements('backup', { retentionLockMode: 'event-based-hold' })[0].since, '3.12.0');
  t.is(getVersionRequirements('restore', { method: 'auto' })[0].since, '3.7.0');
  t.is(getVersionRequirements('backup', { method: '' })[0].since, '3.11.0');
  t.is(getVersionRequirements('restore', { batchSize: 0 })[0].since, '3.4.0');
  t.deepEqual(getVersionRequirements('restore', { batchSize: 1 }), []);
});

test('an empty word is valid only where Manager takes it for the default', (t) => {
  const getInvalidFields = (object) =>
    validateObject(object, { strict: true }).errors.map(({ path }) => path.at(-1));
  t.deepEqual(getInvalidFields(buildTask({ backup: { location, method: '', retentionLockMode: '' } })), []);
  t.deepEqual(getInvalidFields(buildTask({ repair: { incrementalMode: '', keyspaceReplication: '' } })), [
    'keyspaceReplication',
  ]);
  t.deepEqual(getInvalidFields(buildRestore({ method: '' })), ['method']);
});
