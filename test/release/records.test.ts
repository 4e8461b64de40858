/** An edit to a record of a release would let a break pass. If this fails, undo the edit and add another file. */
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import test from 'ava';

const SHA256 = {
  'controller/stored-formats.json': '6be5f4f614f4071b72da6fd895daa9c44efdfa2619063858bc3de27829d424f1',
  'controller/stored-statuses.json': '05ad9204990b55739ad4bab445c743b168f76811c8149efaeded9c0a84dac200',
  'release/surface-0.1.0.json': 'e1a5b7850ce1d955a7687ea55ce4eaf25e548feccccc913ba5ea37dba7e63cbc',
  'release/config-0.1.0.yaml': '1d07ca396aafbe47c0d5ce38a1bb48baca832433b95c4fbeeeeec81653632578',
  'release/surface-0.2.0.json': 'ab65b0cab8fb1057cccdd24f42db45b849b56b6cd51821d05266a943677e815e',
  'release/config-0.2.0.yaml': '36ffcc1c4c67aa867634515448151167439af9acfec4789503815e19a4e72eb5',
  'release/stored-0.2.0.json': '801f83bfdd25533c677eb30fa58733c65d2ab1a5e1e6ef6c98492bb0eb289eea',
};

for (const [path, expected] of Object.entries(SHA256)) {
  test(`test/${path} is as the release left it`, (t) => {
    // Git may check text out with Windows line ends.
    const text = readFileSync(new URL(`../${path}`, import.meta.url), 'utf8').replaceAll('\r\n', '\n');
    t.is(createHash('sha256').update(text).digest('hex'), expected);
  });
}
