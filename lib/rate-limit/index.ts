export interface RateLimitModuleOptions {}
