first:
  id: 5000
  order_id: 7
