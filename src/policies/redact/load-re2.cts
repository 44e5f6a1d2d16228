// Only a policy with patterns of its own needs RE2, so it loads then. See load-luxon.cts for why this file is CommonJS.
export = (): typeof import('re2js') => require('re2js');
