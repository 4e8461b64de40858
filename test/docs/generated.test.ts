import test from 'ava';
import { fillBlocks, readGeneratedPages } from '../../scripts/docs/generated-blocks.ts';
import { EVENT_REASONS } from '../../src/api/event-reasons.ts';
import { SUBCOMMANDS } from '../../src/cmd/cli.ts';
import { buildCrds } from '../../src/kinds/crds.ts';

const pages = await readGeneratedPages();
const formatBlock = (request, body = '') => `<!-- npm run docs: ${request} -->\n${body}\n<!-- end -->\n`;

test('every generated table is current; if not, run `npm run docs`', (t) => {
  for (const { path, current, expected } of pages) t.is(current, expected, path);
});

test('every kind, command and Event reason is in a generated table', (t) => {
  const text = pages.map(({ current }) => current).join();
  const expected = [
    ...buildCrds().flatMap(({ spec }) =>
      ['spec', 'status'].map((part) => `: fields ${spec.names.kind}.${part} `),
    ),
    ...['daemon', 'shared'].map((name) => `: flags ${name} `),
    ...SUBCOMMANDS.map(({ name }) => `: command ${name} `),
    ...Object.entries(EVENT_REASONS).map(([reason, { type }]) => `| \`${reason}\` | ${type} |`),
  ];
  t.deepEqual(
    expected.filter((part) => !text.replace(/ +/g, ' ').includes(part)),
    [],
  );
});

test('a stale table is replaced, and the text around it stays', async (t) => {
  const page = await fillBlocks(
    'page.md',
    `Before\n\n${formatBlock('fields ManagerTask.spec.backup', 'stale')}\nAfter`,
  );
  t.regex(page, /^Before\n[^]*\| `retentionDays` \| How many days to keep[^]*\nAfter\n$/);
  t.notRegex(page, /stale/);
});

test('a request for something that does not exist names its page', async (t) => {
  for (const request of [
    'fields ManagerTask.spec.gone',
    'command gone',
    'flags gone',
    'events gone',
    'metrics gone',
    'gone',
  ]) {
    await t.throwsAsync(fillBlocks('page.md', formatBlock(request)), {
      message: `page.md: cannot generate "${request}"`,
    });
  }
});
