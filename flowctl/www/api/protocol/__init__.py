"""What all endpoints share: routing, validation, lists, errors and the OpenAPI document."""
