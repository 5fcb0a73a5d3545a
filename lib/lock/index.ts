export interface LockModuleOptions {}
