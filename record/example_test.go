package record_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/tare/tare/record"
)

const orderSchema = `
	table Item { sku:string; quantity:int = 1; }
	table Order { id:long; discount:float = null; items:[Item]; }
	root_type Order;`

func Example() {
	schema, err := record.Parse("order.fbs", []byte(orderSchema))
	if err != nil {
		log.Fatal(err)
	}
	order := schema.Root()
	item, err := schema.Type("Item")
	if err != nil {
		log.Fatal(err)
	}
	var (
		id       record.NumberField[int64]
		items    record.ObjectsField
		sku      record.StringField
		quantity record.NumberField[int32]
	)
	err = errors.Join(id.Bind(order, "id"), items.Bind(order, "items"), sku.Bind(item, "sku"), quantity.Bind(item, "quantity"))
	if err != nil {
		log.Fatal(err)
	}

	var b record.Builder
	draft := b.Start(order)
	id.Set(draft, 7)
	sku.Set(items.Append(draft), "tea")
	buf, err := b.Finish(nil)
	if err != nil {
		log.Fatal(err)
	}

	o, err := order.Verify(buf)
	if err != nil {
		log.Fatal(err)
	}
	first := items.Get(o).At(0)
	fmt.Printf("order %d: %d %s\n", id.Get(o), quantity.Get(first), sku.Get(first))

	if draft, err = b.Edit(o); err != nil {
		log.Fatal(err)
	}
	quantity.Set(items.Edit(draft, 0), 3)
	if buf, err = b.Finish(buf[:0]); err != nil {
		log.Fatal(err)
	}
	o, _ = order.Open(buf)
	text, _ := o.AppendJSON(nil, record.Options{})
	fmt.Printf("%s\n", text)
	// Output:
	// order 7: 1 tea
	// {"id":7,"items":[{"sku":"tea","quantity":3}]}
}

func ExampleObject_All() {
	schema, _ := record.Parse("order.fbs", []byte(orderSchema))
	var b record.Builder
	buf, _ := b.FromJSON(nil, schema.Root(), []byte(`{"id": 7, "discount": 0}`))
	o, _ := schema.Root().Open(buf)
	for field, value := range o.All() {
		fmt.Println(field.Name(), value, value.IsSet())
	}
	// Output:
	// id 7 true
	// discount 0 true
	// items <[Item]> false
}

func ExampleSchema_CanRead() {
	old, _ := record.Parse("old.fbs", []byte(`table Order { id:int; } root_type Order;`))
	now, _ := record.Parse("new.fbs", []byte(orderSchema))
	compatible, changes := now.CanRead(old)
	fmt.Println(compatible, changes[0].Path, changes[0].Reason)
	// Output: false Order.id was int32 and is int64
}
