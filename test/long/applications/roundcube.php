<?php
// Does what Roundcube's pages do, through its own classes. Logging in would need a mail server.
//
// Usage: php roundcube.php FOLDER install | upgrade | use NAME

define('INSTALL_PATH', "$argv[1]/");
require INSTALL_PATH . 'program/include/clisetup.php';

function must($value, $what)
{
    if (!$value) {
        throw new Exception("cannot $what: " . rcmail::get_instance()->get_dbh()->is_error());
    }
    return $value;
}

// Returns the keys that Roundcube was given, after it has found each row again by its key.
function use_as($name)
{
    $mail = rcmail::get_instance();
    $db = $mail->get_dbh();
    $user = must(rcube_user::create($name, 'localhost'), 'sign up');
    $mail->set_user($user);
    $keys = ['user' => $user->ID];
    must((new rcube_user($user->ID))->get_username() === $name, 'find the user');

    $identity = ['name' => $name, 'email' => "$name@example.com"];
    $keys['identity'] = must($user->insert_identity($identity), 'add an identity');
    must($user->get_identity($keys['identity'])['name'] === $name, 'find the identity');

    $search = ['type' => rcube_user::SEARCH_MAIL, 'name' => $name, 'data' => ['unread']];
    $keys['search'] = must($user->insert_search($search), 'save a search');
    must($user->get_search($keys['search'])['name'] === $name, 'find the search');

    $book = new rcube_contacts($db, $user->ID);
    $contact = ['name' => 'Tea Room', 'email' => 'a@example.com'];
    $keys['contact'] = must($book->insert($contact), 'add a contact');
    $keys['group'] = must($book->create_group('Friends'), 'make a group')['id'];
    must($book->add_to_group($keys['group'], [$keys['contact']]), 'fill the group');
    $book->set_group($keys['group']);
    must($book->list_records()->first()['ID'] == $keys['contact'], 'list the group');

    $collected = new rcube_addresses($db, $user->ID, rcube_addressbook::TYPE_RECIPIENT);
    $keys['address'] = must($collected->insert($contact), 'collect an address');

    if (in_array('responses', $db->list_tables())) {
        $response = ['name' => 'Hi', 'data' => 'Hello'];
        $keys['response'] = must($user->insert_response($response), 'save a response');
        must($user->get_response($keys['response'])['name'] === 'Hi', 'find the response');
    }
    return array_map('intval', $keys);
}

$scripts = INSTALL_PATH . 'SQL';
match ($argv[2]) {
    'install' => rcmail_utils::db_init($scripts),
    'upgrade' => rcmail_utils::db_update($scripts, 'roundcube', null, ['errors' => true]),
    'use' => print(json_encode(use_as($argv[3]))),
};
