import { readdirSync } from 'node:fs';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** The directories of src/. Each may import only from those before it. */
const LAYERS = [
  'util',
  'clientset',
  'informers',
  'leaderelection',
  'workqueue',
  'schedule',
  'api',
  'model',
  'tasktypes',
  'backup',
  'managerclient',
  'snapshots',
  'planner',
  'status',
  'state',
  'observer',
  'kinds',
  'metrics',
  'controller',
  'server',
  'manifests',
  'fleet',
  'cmd',
];
/** Earlier layers that a directory may not import either. The commands read through `observer`, never the daemon. */
const EXCLUDED_LAYERS = {
  manifests: ['metrics', 'controller', 'server'],
  fleet: ['workqueue', 'metrics', 'controller', 'server'],
};

/** ScyllaDBManagerClusterRegistration and ManagerClusterCache are no source kinds, although their names contain one. */
const KIND_NAME =
  '/Scylla(Cluster|DBDatacenter|DBCluster)|(?<!ScyllaDB)Manager(Cluster(?!Cache)|Task|Restore|Policy|Drill)/';

const unlisted = readdirSync(new URL('src', import.meta.url)).filter((name) => !LAYERS.includes(name));
if (unlisted.length > 0) throw new Error(`Add src/${unlisted.join(', src/')} to LAYERS in eslint.config.js.`);

function buildLayerConfig(layer, index) {
  const forbidden = [...(EXCLUDED_LAYERS[layer] ?? []), ...LAYERS.slice(index + 1)];
  const patterns = [
    { regex: '(^|/)(sandbox|bench|test)/', message: 'The product imports only from src/.' },
    {
      regex: `^(\\.\\./)+(${forbidden.join('|')})/`,
      message: `src/${layer} may not import from: ${forbidden.join(', ')}.`,
    },
  ];
  return { files: [`src/${layer}/**/*.ts`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

/** Selects the calls of fast-check that return a promise. A property that is not awaited cannot fail its test. */
const FAST_CHECK_CALL =
  'CallExpression[callee.object.name="fc"][callee.property.name=/^(assert|check|sample|statistics)$/]';
/** Tests are linted without type information, so a wrapper of those calls is recognised by its name. */
const WRAPPER_NAME = '/^forAll/';
const NAMED_ASYNC_FUNCTION = ':matches(FunctionDeclaration[async=true], VariableDeclarator[init.async=true])';

/** Everyday words and metaphors that no identifier may contain, each with the term to use instead. */
const DENIED_WORDS = [
  ['bell', 'notifier'],
  ['brake', 'circuit breaker'],
  ['claimant', 'desired cluster'],
  ['companion', 'controller descriptor'],
  ['complaint', 'error'],
  ['doubt', 'uncertainty'],
  ['eventually', 'waitUntil'],
  ['folder', 'directory'],
  ['gone', 'deleted or not found'],
  ['holder', 'owner'],
  ['hung', 'slow or hanging'],
  ['hurry', 'enqueue'],
  ['judge', 'evaluate'],
  ['lasting', 'permanent'],
  ['ledger', 'store'],
  ['mend', 'fix'],
  ['mishap', 'fault'],
  ['obstacle', 'blocking reason'],
  ['patience', 'timeout'],
  ['place', 'index, slot or location'],
  ['sabotage', 'mutation'],
  ['sweep', 'clean up'],
  ['twist', 'variant'],
  ['verdict', 'status'],
  ['wanted', 'desired or expected'],
];
/** Public names that contain a denied word: the field of a Lease, and a reason of a restore preview. */
const PUBLIC_NAME = '/[hH]olderIdentity$|^SnapshotGone$/';

/** Selects the identifiers that have `word`, or its plural or past form, as a camelCase or UPPER_CASE segment. */
function buildWordRestriction([word, replacement]) {
  const capitalized = word[0].toUpperCase() + word.slice(1);
  const camelCase = `((^|_)${word}|${capitalized})(s|e?d)?(?![a-z])`;
  const upperCase = `(^|_)${word.toUpperCase()}(S|E?D)?(?![A-Z])`;
  return {
    selector: `:matches(Identifier, PrivateIdentifier)[name=/${camelCase}|${upperCase}/]:not([name=${PUBLIC_NAME}])`,
    message: `Use the technical term (${replacement}) instead of "${word}".`,
  };
}

/** A later `no-restricted-syntax` setting replaces an earlier one, so each has to include the denied words. */
function buildSyntaxRule(...restrictions) {
  return ['error', ...DENIED_WORDS.map(buildWordRestriction), ...restrictions];
}

export default defineConfig(
  { ignores: ['dist/', 'coverage/', 'release/', 'test/batch/generated/'] },
  js.configs.recommended,
  tseslint.configs.strict,
  {
    files: ['**/*.js'],
    languageOptions: { globals: { URL: 'readonly', process: 'readonly', console: 'readonly' } },
  },
  { rules: { 'no-restricted-syntax': buildSyntaxRule() } },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }] } },
  {
    files: ['src/**/*.ts', 'sandbox/**/*.ts', 'bench/**/*.ts', 'scripts/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeCheckedOnly],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/switch-exhaustiveness-check': [
        'error',
        { considerDefaultExhaustiveForUnions: true },
      ],
    },
  },
  LAYERS.map(buildLayerConfig),
  {
    files: ['src/{model,planner,status,state,observer,metrics}/**/*.ts', 'src/controller/cluster/**/*.ts'],
    rules: {
      'no-restricted-syntax': buildSyntaxRule({
        selector: `Identifier[name=${KIND_NAME}], Literal[value=${KIND_NAME}], TemplateElement[value.raw=${KIND_NAME}]`,
        message: 'This layer names no kind. Ask its SourceKind, or add a trait.',
      }),
    },
  },
  {
    files: ['test/**/*.ts'],
    rules: {
      'no-restricted-syntax': buildSyntaxRule(
        {
          selector: `:not(AwaitExpression) > :matches(${FAST_CHECK_CALL}, CallExpression[callee.name=${WRAPPER_NAME}])`,
          message: 'Await this call. Otherwise a failing property does not fail the test.',
        },
        {
          selector: `${NAMED_ASYNC_FUNCTION}:not([id.name=${WRAPPER_NAME}]) ${FAST_CHECK_CALL}`,
          message: 'Start the name of the enclosing function with forAll, so that its callers must await it.',
        },
        {
          selector:
            'ImportDeclaration[source.value="fast-check"] > :not(Literal, ImportNamespaceSpecifier[local.name="fc"])',
          message: 'Use `import * as fc`, which the check for unawaited properties depends on.',
        },
      ),
    },
  },
);
