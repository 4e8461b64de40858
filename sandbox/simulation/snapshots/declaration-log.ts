/** Every declaration that the users of the snapshot scenario have made. */
import type { BackupDeclaration } from './declarations.ts';
import { expandDeclaration } from './tiers.ts';

export class DeclarationLog {
  /** By owner, the declarations that apply to the cluster now. */
  readonly active = new Map<string, BackupDeclaration>();
  /** Indexed by serial. Serial 0 is that of an unmanaged task. */
  readonly #declarations: (BackupDeclaration | undefined)[] = [undefined];

  add(fields: Omit<BackupDeclaration, 'serial'>): BackupDeclaration {
    const declaration = { ...fields, serial: this.#declarations.length };
    this.#declarations.push(declaration);
    return declaration;
  }

  /** The tasks of a template's tiers share its serial, and differ in `taskName`. */
  findTask(serial: number | undefined, taskName: string): BackupDeclaration | undefined {
    const declaration = this.#declarations[serial ?? 0];
    return declaration && expandDeclaration(declaration).find(({ name }) => name === taskName);
  }
}
