<?php
// Usage: session.php HOST:PORT ID REQUESTS. Each request adds one to a counter in the session,
// under the session's lock. Prints the session's ID, which is new if the server did not know it.
[, $endpoint, $id, $requests] = $argv;
ini_set('session.save_handler', 'memcached');
ini_set('session.save_path', $endpoint);
ini_set('session.use_cookies', '0');
ini_set('session.use_strict_mode', '1');
ini_set('memcached.sess_locking', '1');
ini_set('memcached.sess_lock_wait_min', '1');
ini_set('memcached.sess_lock_wait_max', '5');
ini_set('memcached.sess_lock_retries', '5000');

for ($request = 0; $request < $requests; $request++) {
    session_id($id);
    session_start() or exit(1);
    $id = session_id();
    $visits = $_SESSION['visits'] ?? 0;
    usleep(500);
    $_SESSION['visits'] = $visits + 1;
    session_write_close() or exit(1);
}
echo $id;
