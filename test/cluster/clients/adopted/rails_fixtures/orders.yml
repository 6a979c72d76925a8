first:
  id: 7
  note: fixture
