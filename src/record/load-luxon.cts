// Few programs meet a time that needs Luxon, so it loads at its first use and not with `import 'verdictlog'`.
// This file is CommonJS, since only `require` is both synchronous and followed by bundlers and file tracers.
export = (): typeof import('luxon') => require('luxon');
