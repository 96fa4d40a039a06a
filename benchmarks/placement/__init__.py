"""What marker placement costs: cachemeter beside fixed rules and a clairvoyant bound."""
