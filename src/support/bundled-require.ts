/**
 * Import this before a CommonJS dependency that requires Node's built-in modules, or call it before loading one later.
 *
 * In an ES module bundle, esbuild turns each such `require` into a call of the global one. There is none, so the bundle
 * would crash. This lends one until the running code has ended. Outside a bundle it does nothing, since an ES module has
 * no `require` there.
 */
export function lendRequire(): void {
  if (typeof require !== 'function' || 'require' in globalThis) return;
  Reflect.set(globalThis, 'require', process.getBuiltinModule);
  queueMicrotask(() => Reflect.deleteProperty(globalThis, 'require'));
}

lendRequire();
