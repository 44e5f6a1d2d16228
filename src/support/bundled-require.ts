/**
 * Import this before a CommonJS dependency that requires Node's built-in modules.
 *
 * In an ES module bundle, esbuild turns each such `require` into a call of the global one. There is none, so the bundle
 * would crash on import. This lends one until the modules have been evaluated. Outside a bundle it does nothing, since
 * an ES module has no `require` there.
 */
if (typeof require === 'function' && !('require' in globalThis)) {
  Reflect.set(globalThis, 'require', process.getBuiltinModule);
  queueMicrotask(() => Reflect.deleteProperty(globalThis, 'require'));
}

export {};
